"""Output folders that earlier releases wrote. Never make one anew: add one for each new format."""

import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from harness import checkpoints, history, mlflow_client, mlflow_runs, result

from orchestrator import load_policy
from orchestrator.config.compose import compose_config
from orchestrator.config.stored import read_tree
from orchestrator.envs.training import TrainingEnv
from orchestrator.runs.checkpoints import Checkpoint
from orchestrator.runs.journal import read_points, series
from orchestrator.support.pickling import loads
from orchestrator.training.state import TrainingState

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("format-*.tar.xz"))


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def runs(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "outputs/runs"


@pytest.mark.parametrize("name", ["cartpole", "circuit", "grid_cav"])
def test_a_stored_run_scores_as_it_did_and_goes_on(cli, untracked, runs, name):
    before = result(runs / name)
    cli("evaluate", f"run={name}")
    metrics = read_points(runs / name)[0][-1]["metrics"]
    scores = {key.rpartition("/")[2]: x for key, x in metrics.items() if key.startswith("evaluate")}
    (wanted,) = before["test"].values()
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted, rel=1e-3)
    said = cli("resume", f"run={name}", f"train.steps={before['steps'] + 1}", "train.test=false")
    assert f"Going on from step {before['steps']}" in said.stderr and "warning" not in said.stderr
    assert result(runs / name)["steps"] > before["steps"]


def test_a_stored_store_lists_its_runs_and_takes_new_points(cli, runs):
    assert cli("runs").stdout.count("finished") == 3
    before = result(runs / "cartpole")
    cli("resume", "run=cartpole", f"train.steps={2 * before['steps']}")
    client = mlflow_client(runs.parent)
    assert len(mlflow_runs(client)) == 3
    steps = [step for step, _ in history(client, before["run_id"], "validation/score")]
    assert before["steps"] in steps and steps[-1] == 2 * before["steps"]
    assert "config.yaml" in [file.path for file in client.list_artifacts(before["run_id"])]


@pytest.fixture
def replaying(tmp_path):
    """Off-policy runs whose buffers hold values as they were normalised when seen."""
    with tarfile.open(Path(__file__).with_name("stored") / "replay/normalised.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "outputs/runs"


def stored_steps(run):
    """Observations, next observations and rewards in the last checkpoint's buffer."""
    saved = loads((checkpoints(run)[-1] / "trainer/replay.pkl").read_bytes())
    if isinstance(saved, tuple):
        used, _, rows = saved
        columns = (rows[key][:used] for key in ("observations", "next_observations", "rewards"))
        return [column.reshape(-1, *column.shape[2:]) for column in columns]
    return [saved["columns"][key] for key in ("obs", "new_obs", "rewards")]


@pytest.mark.parametrize("name", ["tank_sb3", "tank_rllib"])
def test_a_normalised_replay_buffer_is_converted_once(cli, untracked, replaying, name):
    run, before = replaying / name, stored_steps(replaying / name)
    config, start = (
        compose_config([], read_tree(run / "config.yaml")),
        Checkpoint(checkpoints(run)[-1]),
    )
    with closing(TrainingState(config, start, fresh_episodes=False)) as learner:
        normalise = (*[learner.env.normalise_observations] * 2, learner.env.normalise_rewards)
    for steps, is_converted in ((300, True), (400, False)):
        said = cli("resume", f"run={name}", f"train.steps={steps}", "train.test=false").stderr
        assert ("replay buffer" in said) == is_converted and "warning" not in said
    after, count = stored_steps(run), len(before[0])
    for old, new, as_then in zip(before, after, normalise, strict=True):
        np.testing.assert_allclose(as_then(new[:count]), old, atol=1e-4)
    seen, following, rewards = (column[count:] for column in after)
    np.testing.assert_allclose(seen[:, 2:], following[:, :-2], atol=0.01)
    np.testing.assert_allclose(rewards, -abs(following[:, 2] - following[:, 3]) / 1000, atol=1e-5)


def test_a_stored_run_with_wrapped_envs_goes_on_in_their_episodes(cli, untracked, replaying):
    said = cli("resume", "run=lives", "train.steps=400", "train.test=false").stderr
    assert "warning" not in said
    curve = series(read_points(replaying / "lives")[0], "train/return")
    assert curve[-1][1] == 30 and max(value for _, value in curve) == 30


def test_weights_that_learnt_from_unscaled_pictures_keep_them(cli, untracked, replaying):
    cli("resume", "run=picture", "train.steps=400", "train.test=false")
    policy = load_policy("picture", "last")
    assert "gain" not in policy.preprocessing.layout
    with closing(
        TrainingEnv(compose_config([], read_tree(replaying / "picture/config.yaml")))
    ) as new:
        assert new.reset()[0].max() == 1
        new.take_over(policy)
        assert new.reset()[0].max() == 255
