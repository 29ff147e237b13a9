"""A resume after the env's code was edited."""

import csv
import json
import sys
import textwrap

import pytest
from harness import TINY, checkpoints, result

from orchestrator.config.compose import compose_config
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.code import loaded_code

pytestmark = pytest.mark.usefixtures("untracked")
WORDS = [*TINY, "env.id=edited_env:Env", "train.keep_last=10", "algo.learning_rate=0"]
ENV = """
    import gymnasium as gym, numpy as np, edited_rules
    class Env(gym.Env):
        observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        action_space = gym.spaces.Discrete(2)
        def __init__(self):
            self.age = 0
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return self.observation_space.low, {}
        def step(self, action):
            self.age += 1
            self.steps += 1
            if self.age == edited_rules.BREAKS_AT:
                raise ValueError("boom")
            return self.observation_space.low, edited_rules.PAY, self.steps == 10, False, {}
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a file, and forgets the modules as a new process would."""

    def forget():
        for name in ("edited_env", "edited_rules"):
            sys.modules.pop(name, None)

    def change(name, old="", new="", is_reloaded=True):
        path = tmp_path / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        if is_reloaded:
            forget()

    (tmp_path / "edited_env.py").write_text(textwrap.dedent(ENV))
    (tmp_path / "edited_rules.py").write_text("PAY = 5.0\nBREAKS_AT = 70\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    yield change
    forget()


@pytest.fixture
def run(tmp_path):
    return tmp_path / "outputs/runs/a"


@pytest.mark.parametrize("backend", ["sb3", "rllib"])
def test_a_mended_env_goes_on_from_fresh_episodes_and_is_scored_anew(cli, edit, run, backend):
    with pytest.raises(ValueError, match="boom"):
        cli(*WORDS, "name=a", "train.steps=1024", f"backend={backend}")
    assert result(run)["best"]["score"] == 50
    edit("edited_env", "self.age", "self.lifetime")  # the pickled env has no such attribute
    edit("edited_rules", "5.0\nBREAKS_AT = 70", "1.0\nBREAKS_AT = 0")
    said = cli("resume", "run=a").stderr
    assert said.count("code has changed since step 512 (edited_env, edited_rules)") == 1
    assert result(run)["best"]["score"] == result(run)["test"]["default"]["return"] == 10
    assert {each.manifest()["score"] for each in Checkpoints(run).all()} == {10}
    assert "warning" not in cli("resume", "run=a", "train.steps=1500").stderr


def test_an_edit_while_the_run_goes_on_is_noticed_at_the_next_resume(cli, edit, run):
    cli(*WORDS, "name=a", "train.steps=256")
    edit("edited_rules", "5.0", "2.0", is_reloaded=False)
    assert "warning" not in cli("resume", "run=a", "train.steps=512").stderr
    edit("edited_rules")
    assert "(edited_rules)" in cli("resume", "run=a", "train.steps=640").stderr


def test_a_score_from_before_checksums_were_kept_is_replaced_too(cli, edit, run):
    cli(*WORDS, "name=a")
    path = checkpoints(run)[0] / "manifest.json"
    path.write_text(
        json.dumps({k: x for k, x in json.loads(path.read_text()).items() if k != "code"})
    )
    edit("edited_rules", "5.0", "1.0")
    cli("resume", "run=a", "train.steps=640")
    assert result(run)["best"]["score"] == 10


def test_an_edit_of_the_spaces_is_refused_and_loses_nothing(cli, edit, run):
    cli(*WORDS, "name=a")
    before = result(run)
    edit("edited_env", "(2,)", "(3,)")
    said = cli("resume", "run=a", "train.steps=640", code=2).stderr
    assert "code has changed (edited_env)" in said and "other spaces" in said
    assert result(run) == before


def test_an_edit_before_the_first_checkpoint_is_noticed(cli, edit):
    with pytest.raises(ValueError, match="boom"):
        cli(*WORDS, "name=a", "train.steps=640", "train.checkpoint_every=640")
    edit("edited_rules", "70", "0")
    assert "training starts again" in cli("resume", "run=a").stderr


def test_a_sweep_says_so_and_its_comparison_too(cli, edit, tmp_path):
    words = [*WORDS, "train.steps=256,768", "sweep=s"]
    cli("-m", *words, code=1)
    edit("edited_rules", "5.0\nBREAKS_AT = 70", "1.0\nBREAKS_AT = 0")
    said = cli("resume", "sweep=s").stderr
    assert "code has changed (edited_rules)" in said
    assert "different versions of the code in edited_rules" in said
    with (tmp_path / "outputs/sweeps/s/compare.csv").open() as file:
        assert [row["iqm"] for row in csv.DictReader(file)] == ["50", "10"]


def test_the_code_is_the_users_own_and_what_the_task_names_even_if_not_yet_imported(edit):
    wrapper = "env.wrappers.custom=[{_target_:gymnasium.wrappers.ClipAction}]"
    code = loaded_code(compose_config([*WORDS, wrapper]).env)
    assert {"edited_env", "edited_rules", "gymnasium.core"} <= set(code)
    assert not {"numpy", "json", "orchestrator.roles.task", "orchestrator_gym.task"} & set(code)
