"""The run folders are the record, and the store follows them."""

import glob
import math
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import TINY, history, listens, mlflow_client, result, unused_port, wait_for
from mlflow.entities import ViewType

import orchestrator


def by_name(client, view=ViewType.ACTIVE_ONLY):
    experiments = [x.experiment_id for x in client.search_experiments(ViewType.ALL)]
    runs = client.search_runs(experiments, run_view_type=view)
    assert len({run.info.run_name for run in runs}) == len(runs)
    return {run.info.run_name: run for run in runs}


def files(uri):
    root = Path(uri.removeprefix("file://"))
    return {str(x.relative_to(root)): x.read_bytes() for x in root.rglob("*") if x.is_file()}


def contents(client):
    """All but the ids, which MLflow draws anew."""
    found = {}
    for name, run in by_name(client).items():
        points = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
        (output,) = client.get_run(run.info.run_id).outputs.model_outputs
        model, kept = client.get_logged_model(output.model_id), files(run.info.artifact_uri)
        kept["result.json"] = kept["result.json"].replace(run.info.run_id.encode(), b"")
        kept["result.json"] = kept["result.json"].replace(model.model_id.encode(), b"")
        found[name] = {
            "metrics": {
                k: sorted((p.step, p.value, p.timestamp) for p in x) for k, x in points.items()
            },
            "about": (run.data.params, run.data.tags, run.info.status, run.info.end_time),
            "experiment": client.get_experiment(run.info.experiment_id).name,
            "model": files(model.artifact_location)["data/policy/policy.npz"],
            "files": kept,
        }
    return found


@pytest.mark.parametrize("harm", ["lost", "overwritten in the middle"])
def test_a_store_is_rebuilt_as_it_was(cli, outputs, harm):
    cli("evaluate", "run=a", "count=2")
    cli("export", "run=a")
    cli("runs")
    before, database = contents(mlflow_client(outputs)), outputs / "mlflow.db"
    assert "policy.onnx" in before["a"]["files"] and before["locks"]["experiment"] == "named"
    assert "evaluate/default_first2/return" in before["a"]["metrics"]
    if harm == "lost":
        database.unlink()
    else:
        content = database.read_bytes()
        database.write_bytes(content[:-40_000] + bytes(20_000) + content[-20_000:])
    assert ("was damaged" in cli("runs").stderr) == (harm != "lost")
    assert contents(mlflow_client(outputs)) == before


def test_named_experiments_and_models_survive_a_move(cli, outputs):
    cli("runs")
    client = mlflow_client(outputs)
    places = [run.info.artifact_uri for run in by_name(client).values()]
    model = result(outputs / "runs/locks")["model_uri"].removeprefix("models:/")
    places.append(client.get_logged_model(model).artifact_location)
    assert len(places) == 4 and all(x.startswith(outputs.as_uri()) for x in places)


def test_copies_and_folders_from_elsewhere_get_runs_of_their_own(cli, outputs):
    first = result(outputs / "runs/a")
    shutil.copytree(outputs / "runs/a", outputs / "runs/twin")
    (outputs / "runs/b").rename(outputs / "runs/renamed")
    cli("resume", "run=twin", "train.steps=640")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(outputs / 'mlflow.db', 'far.db')}"
        )
        cli(*TINY, "name=far", "output_dir=cluster")
    shutil.copytree("cluster/runs/far", outputs / "runs/far")
    cli("runs")
    runs = by_name(client := mlflow_client(outputs))
    assert set(runs) == {"a", "twin", "renamed", "locks", "far"}
    assert runs["a"].info.run_id == first["run_id"] != result(outputs / "runs/twin")["run_id"]
    ends = [history(client, runs[x].info.run_id, "loss/value")[-1][0] for x in ("a", "twin", "far")]
    assert ends == [512, 640, 512]
    assert "Sending" not in cli("runs").stderr


def test_a_test_score_that_no_longer_holds_goes(cli, outputs):
    cli("resume", "run=a", "train.steps=640", "train.test=false")
    run = by_name(mlflow_client(outputs))["a"]
    assert not [key for key in run.data.metrics if key.startswith("test/")]
    assert not [name for name in files(run.info.artifact_uri) if name.startswith("evaluations")]
    assert "95 %" not in run.data.tags["mlflow.note.content"]


def test_on_a_server_it_becomes_nan(cli, outputs, monkeypatch):
    cli("runs")  # Else the store would still point at the folder that was copied.
    monkeypatch.setattr("orchestrator.tracking.location.is_database", lambda uri: False)
    cli("resume", "run=a", "train.steps=640", "train.test=false")
    assert math.isnan(by_name(mlflow_client(outputs))["a"].data.metrics["test/default/return"])


def test_what_the_user_deleted_stays_deleted(cli, outputs):
    client = mlflow_client(outputs)
    client.delete_run(b := result(outputs / "runs/b")["run_id"])
    cli("evaluate", "run=b", "count=2")
    assert "Left out, deleted in MLflow: b." in cli("compare").stderr
    client.restore_run(b)
    assert orchestrator.results(outputs)["name"].tolist() == ["a", "b", "locks"]
    client.delete_experiment(client.get_experiment_by_name("orchestrator").experiment_id)
    cli(*TINY, "name=c")
    cli("runs")
    assert set(by_name(client)) == {"c", "locks"}
    assert "deleted in MLflow: a; b." in cli("compare").stderr
    (outputs / "mlflow.db").unlink()
    cli("runs")
    assert set(by_name(mlflow_client(outputs))) == {"c", "locks"}


def test_a_run_that_was_purged_does_not_come_back(cli, outputs):
    cli("runs")
    client, run_id = mlflow_client(outputs), result(outputs / "runs/b")["run_id"]
    client.delete_run(run_id)
    shutil.rmtree(outputs / "artifacts" / run_id / "artifacts")  # as `mlflow gc` does
    client._tracking_client.store._hard_delete_run(run_id)
    assert "deleted in MLflow" in cli("runs").stdout
    assert set(by_name(client, ViewType.ALL)) == {"a", "locks"}


def test_delete_asks_and_then_removes_a_run_from_both_places(cli, outputs, original, monkeypatch):
    assert "add yes=true" in cli("delete", "run=a", code=2).stderr
    monkeypatch.setattr("builtins.input", lambda question: "")
    assert "Nothing was deleted" in cli("delete", "run=a", code=1).stdout
    monkeypatch.setattr("builtins.input", lambda question: "y")
    shutil.copytree(outputs / "runs/b", outputs / "runs/twin")
    run_id = result(outputs / "runs/a")["run_id"]
    cli("delete", "run=a")
    cli("delete", "run=twin")
    assert sorted(path.name for path in (outputs / "runs").iterdir()) == ["b", "locks"]
    assert set(by_name(mlflow_client(outputs))) == {"b", "locks"}
    assert not files(str(outputs / "artifacts" / run_id))
    assert files(str(original / "artifacts" / run_id)), "The folder that was copied keeps its own."


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("mysql+pymysql://me:s3cret@127.0.0.1:1/x", "pip install 'pymysql'"),
        ("postgresql+psycopg2://me:s3cret@127.0.0.1:1/x", "cannot be opened"),
        ("postgres://me:s3cret@127.0.0.1:1/x", "postgresql://"),
        ("sqlite:////dev/null/x.db", "cannot write"),
    ],
)
def test_a_store_that_cannot_work_is_refused_before_training(cli, monkeypatch, uri, expected):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    said = cli(*TINY, code=2).stderr
    assert expected in said and "s3cret" not in said and not Path("outputs").exists()


@pytest.fixture
def postgres():
    (programs, *_), port = glob.glob("/usr/lib/postgresql/*/bin"), unused_port()  # noqa: PTH207
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        data, quiet = f"{folder}/data", {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        subprocess.run(
            [f"{programs}/initdb", "-NU", "me", "-A", "trust", data], check=True, **quiet
        )
        options = "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", folder, "-F"
        with subprocess.Popen([f"{programs}/postgres", *options], **quiet) as server:
            ready = [f"{programs}/pg_isready", "-qh", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: listens(port) and not subprocess.run(ready).returncode)
            yield f"postgresql+psycopg2://me@127.0.0.1:{port}/postgres"
            server.send_signal(2)


def test_with_postgresql_artifacts_go_under_the_output_folder(cli, outputs, postgres, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres)
    for name in ("one", "two"):
        cli(*TINY, f"name={name}", f"output_dir={name}")
    cli("runs")
    runs = by_name(client := mlflow_client(uri=postgres))
    assert set(runs) == {"one", "two"}, "Runs that were made for another store stay out."
    for name, run in runs.items():
        model = client.get_logged_model(result(f"{name}/runs/{name}")["model_uri"].split("/")[1])
        for place in (run.info.artifact_uri, model.artifact_location):
            assert place.startswith(Path(name).resolve().as_uri()) and files(place)
    assert not Path("mlruns").exists()
    cli("resume", "run=one", "output_dir=one", "train.steps=640", "train.test=false")
    assert "test/default/return" not in by_name(client)["one"].data.metrics
    cli("delete", "run=two", "output_dir=two", "yes=true")
    assert set(by_name(client)) == {"one"}
