"""Real Ray. Each test runs again in a network namespace that has loopback alone."""

import contextlib
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
from harness import (
    TINY,
    checkpoints,
    finish,
    isolated,
    mlflow_client,
    mlflow_runs,
    mlflow_server,
    result,
    start,
    wait_for,
)

from orchestrator import load_policy

HEAD = "127.0.0.1:6399"
WORKERS = [*TINY, "backend=rllib", "backend.workers=2", "algo.learning_rate=0.01"]


def on_loopback_alone(test):
    @functools.wraps(test)
    def run(tmp_path):
        if "IS_ISOLATED" in os.environ:
            return test(tmp_path)
        command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::{test.__name__}"]
        done = subprocess.run(
            [*isolated(), *command, f"--basetemp={tmp_path}/inner", "-p", "no:cacheprovider"],
            env=os.environ | {"IS_ISOLATED": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return None

    return run


def runners(family):
    found = []
    for process in family:
        with contextlib.suppress(psutil.Error):
            if "ray::Runner" in " ".join(process.cmdline()):
                found.append(process)
    return found


@contextlib.contextmanager
def cluster(hidden):
    """Gives each node's raylet. They see an empty folder in place of `hidden`."""
    script = Path(__file__).parents[1] / "support/two_nodes.py"
    hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none "{hidden}" && exec "$@"', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*hide, sys.executable, script], cwd=hidden.parent, **pipes) as owner:
        assert "ready\n" in iter(owner.stdout.readline, "")
        raylets = [p for p in psutil.Process(owner.pid).children() if p.name() == "raylet"]
        assert len(raylets) == 2
        yield raylets


@on_loopback_alone
def test_a_killed_worker_is_replaced_and_the_run_goes_on(tmp_path):
    folder = tmp_path / "outputs/runs/a"
    words = "name=a", "train.steps=100000000", "train.checkpoint_every=2000"
    process = start(*WORKERS, *words, "env.wrappers.normalize_observation=true", cwd=tmp_path)
    wait_for(lambda: folder.exists() and result(folder)["steps"])
    family = functools.partial(psutil.Process(process.pid).children, recursive=True)
    assert not [p for p in family() if "dashboard.py" in " ".join(p.cmdline())]
    bound = {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == "LISTEN"}
    assert bound and bound <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}

    victim, _ = runners(family())
    victim.kill()
    wait_for(lambda: "was replaced" in (folder / "log.txt").read_text())
    steps = result(folder)["steps"]
    wait_for(lambda: result(folder)["steps"] > steps)
    assert len(runners(family())) == 2
    everyone = family()
    process.terminate()
    assert "A Ray worker died" in finish(process, code=1)
    assert result(folder)["status"] == "stopped" and result(folder)["best"]["score"] > -7
    # The workers' observations, and no others, have reached the policy's normaliser.
    seen = load_policy(folder, "last").preprocessing.moments.count
    assert 1 < seen / result(folder)["steps"] < 1.3
    wait_for(lambda: not [p for p in everyone if p.is_running() and p.status() != "zombie"], 30)


@on_loopback_alone
def test_a_run_and_a_sweep_try_no_address_but_loopback(tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto", "-o", "trace"]
    (home := tmp_path / "home").mkdir()
    words = *WORKERS[:-1], "backend.workers=1", "algo=appo"
    finish(start(*words, cwd=tmp_path, prefix=trace, HOME=str(home), CI=""))
    sweep = "-m", *TINY, "backend=sb3,rllib"
    finish(start(*sweep, cwd=tmp_path, prefix=[*trace, "-A"], HOME=str(home), CI=""))
    runs = (tmp_path / "outputs/runs").iterdir()
    assert [result(run)["status"] for run in runs] == ["finished"] * 3
    addresses = set(
        re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    )
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not (home / "ray_results").exists()


@on_loopback_alone
def test_a_cluster_that_shares_no_disk_takes_workers_and_a_sweep(tmp_path):
    (driver := tmp_path / "driver").mkdir()
    with cluster(hidden=driver) as nodes, mlflow_server(tmp_path / "server", 5999) as uri:
        words = "name=a", f"backend.address={HEAD}", "train.steps=4000"
        process = start(*WORKERS, *words, cwd=driver)
        wait_for(lambda: all(runners(node.children(recursive=True)) for node in nodes))
        finish(process)

        said = finish(
            start(*WORKERS, f"backend.address={HEAD}", "backend.workers=3", cwd=driver), code=2
        )
        assert "has room for 2" in said

        launcher = "hydra/launcher=ray", f"hydra.launcher.address={HEAD}"
        faulty = "env.kwargs.fault=crash_once", "env.kwargs.fault_from=61", "train.steps=768"
        words = "-m", *TINY, *faulty, "seed=0,1", "sweep=s", *launcher
        assert "went away" in finish(start(*words, cwd=driver, MLFLOW_TRACKING_URI=uri), code=1)
        finish(start("resume", "sweep=s", cwd=driver, MLFLOW_TRACKING_URI=uri))

        runs = mlflow_runs(mlflow_client(uri=uri))
        assert [run.info.status for run in runs] == ["FINISHED"] * 3
        assert sum("mlflow.parentRunId" in run.data.tags for run in runs) == 2
    first, second = sorted(driver.glob("outputs/runs/s-*"))
    assert (
        "Going on from step 256"
        in (first / "log.txt").read_text() + (second / "log.txt").read_text()
    )
    for folder in (first, second):
        assert checkpoints(folder)[-1].name == "768" and result(folder)["test"]
        assert load_policy(folder).network.is_finite()
