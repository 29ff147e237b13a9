"""Real processes and a real MLflow, and what happens when either is interrupted."""

import os
import signal
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest
from harness import (
    TINY,
    checkpoints,
    final_weights,
    finish,
    history,
    isolated,
    mlflow_client,
    mlflow_runs,
    mlflow_server,
    result,
    start,
    unused_port,
    wait_for,
)

from orchestrator.config.compose import compose_config
from orchestrator.runs.journal import Journal, read_points, series
from orchestrator.tracking.tracker import tracked
from orchestrator.training.experiment import create_run

LONG = [*TINY, "train.steps=25600", "train.checkpoint_every=1280", "algo.learning_rate=[0.003,0]"]


def artifacts(client, run_id, folder=None):
    return {item.path for item in client.list_artifacts(run_id, folder)}


def test_mlflow_gets_the_whole_run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)  # as left by an outer `mlflow run`
    monkeypatch.setenv("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "true")
    cli(*TINY, "name=a", f"env.kwargs.fault={'x' * 7000}", "train.keep_last=1", "train.steps=768")
    folder, client = tmp_path / "outputs/runs/a", mlflow_client(tmp_path / "outputs")
    (run,) = mlflow_runs(client)
    assert (run.info.run_id, run.info.status) == (result(folder)["run_id"], "FINISHED")
    assert run.data.params.items() >= {"env": "gym", "backend": "sb3", "algo.epochs": "2"}.items()
    assert (
        run.data.tags["version.torch"].startswith("2.") and len(run.data.tags["git.commit"]) == 40
    )
    assert run.data.metrics["test/default/return"] == result(folder)["test"]["default"]["return"]
    assert run.data.metrics["best/score"] == result(folder)["best"]["score"]
    assert run.data.metrics["system/system_memory_usage_megabytes"] > 0
    key = "train/return"
    assert history(client, run.info.run_id, key) == series(read_points(folder)[0], key)
    assert artifacts(client, run.info.run_id) >= {"config.yaml", "evaluations", "plots", "log.txt"}
    kept = {f"checkpoints/{path.name}" for path in checkpoints(folder)}
    assert artifacts(client, run.info.run_id, "checkpoints") == kept

    cli("evaluate", f"run={run.info.run_id[:7]}", "count=2")
    cli("resume", "run=a", "train.steps=1024")
    (run,) = mlflow_runs(client)
    assert any(key.startswith("evaluate/default_") for key in run.data.metrics)
    assert run.data.tags["resumed.train.steps"] == "1024"
    assert run.info.run_id[:8] in cli("runs").stdout


def test_the_store_follows_a_moved_output_folder_and_is_refilled_if_damaged(cli, tmp_path):
    cli(*TINY, "name=a")
    moved = (tmp_path / "outputs").rename(tmp_path / "möved %20 here?#1")
    cli("evaluate", "count=2", f"output_dir={moved}")
    (run,) = mlflow_runs(client := mlflow_client(moved))
    assert len(artifacts(client, run.info.run_id, "evaluations")) == 2
    assert not (tmp_path / "outputs").exists()

    assert not [key for key in run.data.metrics if key.startswith("system/")]
    (moved / "mlflow.db").write_text("no database")
    cli("evaluate", "count=3", f"output_dir={moved}")
    with closing(sqlite3.connect(moved / "mlflow.db")) as database:
        ((run_id,),) = database.execute("select run_uuid from runs")
    assert run_id == result(moved / "runs/a")["run_id"] != run.info.run_id


def test_a_run_survives_ctrl_c_sigterm_and_kill(cli, tmp_path):
    import psutil

    folder, client = tmp_path / "outputs/runs/a", None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        had = result(folder)["steps"] if client else 0
        process = start(*(["resume", "run=a"] if client else [*LONG, "name=a"]), cwd=tmp_path)
        wait_for(lambda had=had: folder.exists() and result(folder)["steps"] > had)
        if number == signal.SIGKILL:
            process.send_signal(signal.SIGSTOP)
            assert "another process" in cli("resume", "run=a", code=2).stderr
            for mirror in psutil.Process(process.pid).children():  # as when the power fails
                mirror.kill()
        os.killpg(process.pid, number)
        said = finish(process, code=-9 if number == signal.SIGKILL else 1)
        client = mlflow_client(tmp_path / "outputs")
        if number == signal.SIGKILL:
            assert result(folder)["status"] == "running"
            assert "killed" in cli("runs").stdout
        else:
            assert "resume run=a" in said and "Traceback" not in said
            assert result(folder)["steps"] == int(checkpoints(folder)[-1].name) < 25600
        assert mlflow_runs(client)[0].info.status == "KILLED"
    cli("resume", "run=a")
    cli(*LONG, "name=b")
    straight = folder.with_name("b")
    assert final_weights(folder) == final_weights(straight)
    assert len(mlflow_runs(client)) == 2
    for key in ("train/return", "loss/value", "validation/score", "test/default/return"):
        ours, theirs = (history(client, result(run)["run_id"], key) for run in (folder, straight))
        assert ours == theirs != []


def test_mlflow_hears_of_a_kill_without_anyone_looking(tmp_path):
    process = start(*LONG, "name=a", "train.steps=100000000", cwd=tmp_path)
    wait_for((tmp_path / "outputs/mlflow.db").exists)
    process.kill()
    finish(process, code=-9)
    client = mlflow_client(tmp_path / "outputs")
    wait_for(lambda: client.get_experiment_by_name("orchestrator"))
    wait_for(lambda: [run.info.status for run in mlflow_runs(client)] == ["KILLED"])


def test_runs_that_start_at_once_share_a_store_that_does_not_exist_yet(tmp_path):
    runs = [create_run(compose_config(TINY), tmp_path, None) for _ in range(4)]
    with ExitStack() as stack:
        for run in runs:
            Journal(run.folder).log(1, 0, {"x": 1})
            run.update(status="finished")
            stack.enter_context(tracked(run))
    found = mlflow_runs(mlflow_client(tmp_path))
    assert sorted(run.info.run_name for run in found) == sorted(run.name for run in runs)
    assert {(run.info.status, run.data.metrics["x"]) for run in found} == {("FINISHED", 1)}


def test_training_goes_on_while_the_server_is_away(tmp_path):
    port, folder = unused_port(), tmp_path / "outputs/runs/a"
    uri = f"http://user:s3cret@127.0.0.1:{port}"
    said = finish(start(*TINY, cwd=tmp_path, MLFLOW_TRACKING_URI=uri), code=2)
    assert "no server answers" in said and not (tmp_path / "outputs").exists()
    with mlflow_server(tmp_path / "server", port):
        words = *LONG, "name=a", "train.steps=100000000", "train.checkpoint_every=12800"
        process = start(*words, cwd=tmp_path, MLFLOW_TRACKING_URI=uri)
        wait_for(lambda: folder.exists() and result(folder)["run_id"])
    steps = result(folder)["steps"]
    wait_for(lambda: "cannot be reached" in (folder / "log.txt").read_text())
    wait_for(lambda: result(folder)["steps"] > steps)
    process.terminate()
    time.sleep(1)
    with mlflow_server(tmp_path / "server", port) as address:
        said += finish(process, code=1)
        client, key = mlflow_client(uri=address), "validation/score"
        (run,) = mlflow_runs(client)
        assert history(client, run.info.run_id, key) == series(read_points(folder)[0], key)
        assert f"checkpoints/{checkpoints(folder)[-1].name}" in artifacts(
            client, run.info.run_id, "checkpoints"
        )
    assert "s3cret" not in said
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"s3cret" in p.read_bytes()]


def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(cli, tmp_path):
    (tmp_path / "small").mkdir()
    words = [
        *TINY,
        "name=a",
        "train.steps=12800",
        "train.keep_last=100",
        "algo.hidden_sizes=[64,64]",
    ]
    mount = isolated("mount -t tmpfs -o size=2m none small")
    keep = ["sh", "-c", '"$@"; code=$?; cp -r small outputs; exit $code', "sh"]
    process = start(*words, "output_dir=small", cwd=tmp_path, prefix=[*mount, *keep])
    said = finish(process, code=1)
    assert "The disk is full" in said and "Traceback" not in said
    folder = tmp_path / "outputs/runs/a"
    assert 0 < int(checkpoints(folder)[-1].name) < 12800
    cli("resume", "run=a")
    cli(*words, "name=b")
    assert final_weights(folder) == final_weights(folder.with_name("b"))


def test_a_folder_store_is_refused(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    assert "sqlite:///" in cli(*TINY, code=2).stderr


def test_another_database_is_honoured(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team/all.db")
    cli(*TINY)
    assert sqlite3.connect(tmp_path / "team/all.db").execute(
        "select status from runs"
    ).fetchall() == [("FINISHED",)]
    assert not (tmp_path / "outputs/mlflow.db").exists()


@pytest.mark.parametrize("torn", [b'{"step": 2, "sec', b""])
def test_the_journal_goes_on_after_a_cut_line(tmp_path, torn):
    Journal(tmp_path).log(1, 0, {"x": 1})
    with (tmp_path / "metrics.jsonl").open("ab") as file:
        file.write(torn)
    journal = Journal(tmp_path)
    for step in (1, 2):
        journal.log(step, 0, {"x": 5})
    assert series(read_points(tmp_path)[0], "x") == [(1, 1), (2, 5)]
