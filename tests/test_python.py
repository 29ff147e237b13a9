"""Training, results and policies from a script or a notebook."""

import shutil

import numpy as np
import pytest
from harness import QUICK_PPO, TINY, checkpoints
from sample_envs import Walk

import orchestrator

pytestmark = pytest.mark.usefixtures("cli", "untracked")
SHORT = [*QUICK_PPO, "train.steps=128", "env.test_cases=2", "env.validation_cases=2"]
CELL = """
from sample_envs import Walk

class Generous(Walk):
    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, PAY, *rest

PAY = 0.0
"""


def test_runs_become_rows():
    runs = [orchestrator.train([*TINY, f"seed={seed}", "tags.by=me"]) for seed in (3, 4)]
    table = orchestrator.results("outputs")
    assert table["name"].tolist() == [run.name for run in runs]
    assert table["seed"].tolist() == [3, 4] and set(table["tags.by"]) == {"me"}
    assert table["test/default/return"].tolist() == [run.test["default"]["return"] for run in runs]
    assert list(table.groupby(["algo", "algo.hidden_sizes"]).groups) == [("ppo", (16,))]
    assert runs[0].policy().act(np.zeros((5, 3))).actions.shape == (5,)


def test_an_env_class_of_a_notebook_also_reaches_workers(cli, monkeypatch):
    import __main__

    exec(CELL, cell := {"__name__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr(__main__, "Generous", cell["Generous"], raising=False)
        run = orchestrator.train([*SHORT, "env.workers=1"], env=cell["Generous"])
    assert run.test["default"]["return"] == 0
    assert "defined in a script or a notebook" in cli("evaluate", code=2).stderr


def test_each_lambda_is_an_env_of_its_own():
    runs = [orchestrator.train(SHORT, env=lambda n=limit: Walk(limit=n)) for limit in (1, 2)]
    assert [run.test["default"]["return"] for run in runs] == [-1, -2]


@pytest.mark.parametrize(
    ("words", "env", "expected"),
    [(["-m", "seed=0,1"], None, "one run"), ([], Walk(), "Pass its class"), ("algo=x", None, "x")],
)
def test_bad_input_raises(words, env, expected):
    with pytest.raises(orchestrator.UserError, match=expected):
        orchestrator.train(words, env)


@pytest.mark.parametrize("space", ["multi", "image"])
def test_a_checkpoint_and_a_lone_file_load(tmp_path, space):
    words = [*SHORT, "train.steps=16", "env.num_envs=1", f"env.kwargs.space={space}"]
    run = orchestrator.train(words, env="sample_envs:Shown")
    (folder,) = checkpoints(run.folder)
    lone = shutil.copy(folder / "policy.npz", tmp_path / "policy (1).npz")
    for place in (folder, str(lone)):
        last = orchestrator.load_policy(place).network.actor[-1]
        assert np.array_equal(last.weight, run.policy().network.actor[-1].weight)
    with pytest.raises(orchestrator.UserError, match=r"not a whole policy\.npz"):
        orchestrator.load_policy(folder / "manifest.json")
