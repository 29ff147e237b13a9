import os
import signal
import stat

import psutil
from harness import (
    TINY,
    final_weights,
    finish,
    mlflow_client,
    mlflow_runs,
    result,
    start,
    wait_for,
)


def children(tmp_path):
    return sorted((tmp_path / "outputs/runs").glob("[!.]*"))


def statuses(tmp_path):
    return [result(folder)["status"] for folder in children(tmp_path)]


def test_a_failed_job_is_reported_the_rest_go_on_and_resume_finishes_it(cli, tmp_path):
    words = ["env.kwargs.fault=crash_once,null", "env.kwargs.fault_from=61", "seed=0"]
    said = cli("-m", *TINY, *words, "train.steps=768", "sweep=s", code=1)
    assert "env.kwargs.fault=crash_once failed: ConnectionError: the simulator went" in said.stderr
    assert statuses(tmp_path) == ["failed", "finished"]
    finished = (children(tmp_path)[1] / "result.json").read_bytes()

    assert "resume sweep=s" in cli("-m", *TINY, "seed=0,1", "sweep=s", code=2).stderr
    assert "1 of them finished" in cli("resume", "sweep=s").stderr
    assert (children(tmp_path)[1] / "result.json").read_bytes() == finished
    assert "Going on from step 256" in (children(tmp_path)[0] / "log.txt").read_text()
    assert final_weights(children(tmp_path)[0]) == final_weights(children(tmp_path)[1])

    client = mlflow_client(tmp_path / "outputs")
    runs = {run.info.run_name: run for run in mlflow_runs(client)}
    assert "One seed cannot tell" in runs["s"].data.tags["mlflow.note.content"]
    parent = runs.pop("s").info
    assert set(runs) == {"fault=crash_once", "fault=null"}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.run_id}
    assert {parent.status, *(run.info.status for run in runs.values())} == {"FINISHED"}
    assert "report.html" in {item.path for item in client.list_artifacts(parent.run_id)}
    assert all(result(folder)["run_id"] for folder in children(tmp_path))
    cli("delete", "sweep=s", "yes=true")
    assert not mlflow_runs(client) and not list(tmp_path.glob("outputs/*/s*"))


def test_a_sweep_survives_ctrl_c_and_kill(cli, tmp_path):
    words = [*TINY, "train.steps=25600", "train.checkpoint_every=1280"]

    def steps():
        return [result(folder)["steps"] for folder in children(tmp_path)]

    process = start("-m", *words, "seed=0,1,2", "hydra.launcher.n_jobs=2", "sweep=s", cwd=tmp_path)
    wait_for(lambda: len(steps()) == 2 and min(steps()))
    os.killpg(process.pid, signal.SIGINT)
    assert "resume sweep=s" in finish(process, code=1)
    assert statuses(tmp_path) == ["stopped", "stopped"]

    before, process = steps(), start("resume", "sweep=s", cwd=tmp_path)
    wait_for(lambda: steps() > before)
    assert "another process" in cli("resume", "sweep=s", code=2).stderr
    process.kill()
    finish(process, code=-9)

    cli("resume", "sweep=s")
    cli(*words, "seed=0", "name=z")
    assert statuses(tmp_path) == ["finished"] * 4
    assert final_weights(children(tmp_path)[0]) == final_weights(children(tmp_path)[-1])
    assert len(mlflow_runs(mlflow_client(tmp_path / "outputs"))) == 5


def test_submitit_runs_the_jobs(cli, tmp_path):
    words = "hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"
    cli("-m", *TINY, "seed=0,1", *words)
    assert statuses(tmp_path) == ["finished"] * 2
    assert len(mlflow_runs(mlflow_client(tmp_path / "outputs"))) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]


def test_slurm_gets_the_users_settings_and_its_refusal_is_shown(cli, tmp_path, monkeypatch):
    words = ["-m", *TINY, "seed=0,1", "hydra/launcher=submitit_slurm", "device=cuda"]
    monkeypatch.setenv("PATH", f"{tmp_path}/bin")
    assert "needs Slurm's sbatch" in cli(*words, code=2).stderr
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun"):
        script = tmp_path / "bin" / name
        script.write_text('#!/bin/sh\n/bin/cp "$1" submitted; echo no such partition >&2; exit 1')
        script.chmod(stat.S_IRWXU)
    assert "no such partition" in cli(*words, "hydra.launcher.partition=gpu", code=1).stderr
    submitted = (tmp_path / "submitted").read_text()
    assert "--partition=gpu" in submitted and "--array=0-1" in submitted


LITTERING = """\
import os, subprocess, numpy
from sample_envs import Walk

left = subprocess.Popen(["sleep", "300"]).pid
with open("seen", "a") as file:
    print(os.getppid(), left, numpy.random.rand(), file=file)
"""


def test_jobs_share_their_imports_and_nothing_else(tmp_path):
    (tmp_path / "littering.py").write_text(LITTERING)
    words = "env.id=littering:Walk", "seed=0,1", "hydra.launcher.n_jobs=1"
    words += ("train.steps=128", "train.test=false")
    process = start("-m", *TINY, *words, cwd=tmp_path)
    assert process.wait(300) == 0
    own, *jobs = (line.split() for line in (tmp_path / "seen").read_text().splitlines())
    os.kill(int(own[1]), signal.SIGKILL)
    starters, leftovers, numbers = map(set, zip(*jobs, strict=True))
    assert (len(starters), len(leftovers), len(numbers)) == (1, 2, 2)
    for pid in map(int, starters | leftovers):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


def test_a_forked_job_can_use_torchs_threads(cli, tmp_path):
    words = "algo.hidden_sizes=[512,512]", "backend.threads=2", "hydra.launcher.n_jobs=1"
    cli("-m", *TINY, "seed=0,1", *words, "train.steps=128", "train.test=false")
    assert statuses(tmp_path) == ["finished"] * 2
