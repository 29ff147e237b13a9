"""Output folders that earlier releases wrote. Never make one anew: add one for each new format."""

import tarfile
from pathlib import Path

import pytest
from harness import history, mlflow_client, mlflow_runs, result

from orchestrator.runs.journal import read_points

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))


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
