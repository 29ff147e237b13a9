from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import UserError, value_at
from orchestrator.config import compose, session
from orchestrator.config.overrides import parse
from orchestrator.config.stored import as_tree, as_yaml, read_tree


def test_the_command_line_beats_the_preset_which_beats_the_defaults():
    assert compose.compose_config(["preset=null"]).algo.epochs == 10
    assert compose.compose_config([]).algo.epochs == 4
    assert compose.compose_config(["algo.epochs=7"]).algo.epochs == 7
    assert compose.compose_config(["~algo.epochs"]).algo.epochs == 10


def test_no_key_needs_a_plus():
    config = compose.compose_config(["env.kwargs.a.b=1", "+env.kwargs.c=[2]", "train.steps=1e6"])
    assert config.env.kwargs == {"a": {"b": 1}, "c": [2]}
    assert config.train.steps == 1_000_000


def test_interpolation_reaches_defaults_of_the_schema():
    assert compose.compose_config(["train.max_failures=${train.keep_last}"]).train.max_failures == 2


@pytest.mark.parametrize("algo", ["ppo", "a2c", "appo", "impala", "dqn", "sac", "td3"])
def test_a_stored_config_reads_back_equal(tmp_path, algo):
    words = [f"algo={algo}", "env=opamp", "algo.learning_rate=[[0,1e-5],[0.5,1]]"]
    config = compose.compose_config([*words, "env.wrappers.resize=[40,50]"])
    (tmp_path / "config.yaml").write_text(as_yaml(as_tree(config)))
    assert compose.compose_config([], read_tree(tmp_path / "config.yaml")) == config


def test_a_config_of_a_later_release_asks_for_an_upgrade(tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"format": 99}))
    with pytest.raises(UserError, match="Upgrade orchestrator"):
        read_tree(tmp_path / "config.yaml")


def test_a_users_own_config_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "user_dirs", [])
    (tmp_path / "mine" / "preset").mkdir(parents=True)
    (tmp_path / "mine" / "preset" / "slow.yaml").write_text(
        "# @package _global_\nalgo: {epochs: 77}"
    )
    said = cli("--config-dir", "mine", "preset=slow", "--cfg", "job").stdout
    assert yaml.safe_load(said)["algo"]["epochs"] == 77


@given(st.text("abé ü/\\.'&;#", max_size=12))
def test_a_path_with_accents_stays_text(text):
    assert parse(f"env.models=é{text}").value() == f"é{text}"


@given(st.text("abé温./@=,[]{}()'$:~+- 1", max_size=14))
def test_any_word_gives_a_config_or_a_message(word):
    try:
        assert compose.compose_config([word]).train.steps > 0
    except UserError as error:
        assert str(error)


@given(
    st.lists(st.floats(0.001, 1), unique=True, max_size=5),
    st.lists(st.floats(0, 10), min_size=6, max_size=6),
    st.floats(0, 1),
)
def test_a_schedule_is_linear_between_its_points(shares, values, progress):
    shares = [0.0, *sorted(shares)]
    points = list(zip(shares, values, strict=False))
    wanted = np.interp(progress, shares, values[: len(shares)])
    assert value_at(points, progress) == pytest.approx(wanted, abs=1e-9)
    assert value_at((4.0, 2.0), progress) == pytest.approx(4 - 2 * progress)


@pytest.mark.parametrize("words", [[], ["env=cartpole"], ["algo=dqn"]])
def test_another_id_takes_neither_cartpoles_preset_nor_its_name(words):
    general = [word for word in words if word != "env=cartpole"]
    config = compose.compose_config([*words, "env.id=FrozenLake-v1"])
    assert config == compose.compose_config([*general, "env=gym", "env.id=FrozenLake-v1"])
    assert config.choices["env"] == "gym" and config.train.steps == 100_000


def test_the_same_env_keeps_its_name_and_a_preset_that_is_asked_for_holds():
    assert compose.compose_config(["env.id=CartPole-v1"]) == compose.compose_config([])
    assert compose.compose_config(["env=gym", "env.id=CartPole-v1"]).choices["env"] == "gym"
    config = compose.compose_config(["env.id=Acrobot-v1", "preset=cartpole_ppo"])
    assert (config.choices["env"], config.algo.epochs) == ("gym", 4)


def test_another_circuit_takes_the_name_and_the_preset_that_fit_it():
    own = f"env.file={Path(__file__).parents[2] / 'examples/own_circuit/my_amp.yaml'}"
    for word, name in ((own, "circuit"), ("env.builtin=tia", "tia")):
        config, wanted = (
            compose.compose_config(["env=opamp", word]),
            compose.compose_config([f"env={name}", word]),
        )
        assert (config.choices, config.algo) == (wanted.choices, wanted.algo)


def test_the_name_also_follows_a_stored_config_a_preset_and_a_class(tmp_path, monkeypatch):
    stored = as_tree(compose.compose_config([]))
    assert compose.compose_config(["env.id=Acrobot-v1"], stored).choices["env"] == "gym"
    words = "env._target_=orchestrator_gym.pettingzoo_task.PettingZooTask", "env.id=a:B"
    assert compose.compose_config(words).choices["env"] == "pettingzoo"
    (tmp_path / "preset").mkdir()
    (tmp_path / "preset/swing.yaml").write_text("# @package _global_\nenv: {id: Pendulum-v1}")
    monkeypatch.setattr(session, "user_dirs", [])
    session.add_config_dir(tmp_path)
    assert compose.compose_config(["preset=swing"]).choices["env"] == "gym"
