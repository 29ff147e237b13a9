"""Ids of well-known packages, and the presets that ids pick."""

import importlib.util

import pytest
from harness import WALK, checkpoints, result, small_run

from orchestrator import load_policy
from orchestrator.config.compose import compose_config
from orchestrator.training.preflight import preflight

pytestmark = pytest.mark.usefixtures("untracked")
FEW = "train.steps=24", "env.num_envs=1", "env.test_cases=1", "env.validation_cases=1"


@pytest.mark.parametrize(
    "words",
    [
        "env.id=highway-fast-v0 env.kwargs.config={duration:2,vehicles_count:2}",
        "env=pettingzoo env.id=mpe2.simple_spread_v4",
        "env=pettingzoo env.id=simple_spread_v4",
        "env=pettingzoo env.id=mpe/simple_spread-v4",
    ],
)
def test_an_id_works_as_its_package_writes_it(cli, words):
    assert "finished" in cli(*small_run("sb3", "ppo"), *FEW, *words.split()).stdout


def test_the_atari_preset_gives_four_grey_frames_of_84_pixels(cli):
    words = "env.id=ALE/Pong-v5", "preset=atari", "env.wrappers.max_episode_steps=200"
    cli(*words, *FEW, "algo.rollout_steps=24", "algo.epochs=1")
    assert load_policy("latest").preprocessing.shape == (4, 84, 84)


def test_minigrid_runs_with_the_line_that_the_message_gives(cli):
    words = "env.id=MiniGrid-Empty-5x5-v0", *small_run("sb3", "ppo"), *FEW
    cli(*words, cli(*words, code=2).stderr.split("'")[-2])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("env.id=Pong-v5", "ALE/"),
        ("env.id=ALE/Pongg-v5", "Did you mean 'ALE/Pong-v5'"),
        ("env.id=simple_spread_v4", "Write env=pettingzoo env.id=simple_spread_v4"),
        ("env=pettingzoo env.id=mpe2.simple_spread_v3", "Did you mean 'mpe/simple_spread-v4'"),
        ("env=pettingzoo env.id=pettingzoo.classic.tictactoe_v3", "is turn-based"),
        ("env=pettingzoo env.id=pettingzoo.classic.tictactoe_v3:env", "is turn-based"),
    ],
)
def test_a_wrong_id_is_told_what_to_write(cli, words, expected):
    assert expected in cli(*words.split(), code=2).stderr


def test_a_missing_package_is_named(cli, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr("importlib.util.find_spec", lambda x: None if x == "ale_py" else find(x))
    assert "pip install ale-py" in cli("env.id=ALE/Tennis-v9", code=2).stderr


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
@pytest.mark.parametrize(
    "preset",
    [
        *("Acrobot-v1_ppo", "LunarLander-v3_ppo", "MountainCar-v0_dqn"),
        *("MountainCarContinuous-v0_sac", "Pendulum-v1_ppo", "Pendulum-v1_sac"),
    ],
)
def test_an_id_picks_its_preset_on_each_backend(preset, backend):
    env_id, algo = preset.split("_")
    words = [f"env.id={env_id}", f"algo={algo}", f"backend={backend}"]
    config = compose_config(words)
    assert config == compose_config([*words, f"preset={preset}"])
    assert config.algo != compose_config([*words, "preset=none"]).algo
    preflight(config)


def test_the_last_checkpoint_can_be_the_one_that_is_tested(cli, tmp_path):
    # By this objective the best checkpoint is an early one, which has learnt little.
    words = *WALK, *small_run("sb3", "ppo"), "train.steps=480", "env.minimize=true"
    for which in ("best", "last"):
        assert (
            f"the {which} " in cli(*words, f"train.test_checkpoint={which}", f"name={which}").stderr
        )
    best, last = (result(tmp_path / "outputs/runs" / name) for name in ("best", "last"))
    assert best["test"]["default"]["return"] < last["test"]["default"]["return"]
    assert last["tested_step"] == int(checkpoints(tmp_path / "outputs/runs/last")[-1].name)
