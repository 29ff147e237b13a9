"""What runs survive: python -m benchmarks.robustness [kills] [crowd] [outage]"""

import contextlib
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import (
    COMMAND,
    QUICK,
    orchestrator,
    results,
    run_parts,
    scratch,
    sized,
    table,
)
from orchestrator.runs.journal import read_points, series

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import harness

SMALL = ["env.test_cases=4", "env.validation_cases=2", "env.wrappers.normalize_observation=true"]
PENDULUM = ["env=gym", "env.id=Pendulum-v1", "preset=none", "algo=sac", "algo.action_noise=ou"]
PENDULUM += ["algo.learning_starts=200", "algo.updates_per_step=0.25", "train.checkpoint_every=200"]
VICTIMS = {
    "sb3-ppo": ["env=cartpole", "train.steps=60000", "train.checkpoint_every=2048"],
    "sb3-dqn": [
        "env=cartpole",
        "algo=dqn",
        "preset=none",
        "train.steps=14000",
        "train.checkpoint_every=512",
    ],
    "sb3-sac": [*PENDULUM, "train.steps=7000"],
    "rllib-ppo": [
        "env=cartpole",
        "backend=rllib",
        "train.steps=30000",
        "train.checkpoint_every=1024",
    ],
    "rllib-sac": [*PENDULUM, "backend=rllib", "train.steps=5000"],
}
if QUICK:
    VICTIMS = {"sb3-ppo": [*VICTIMS["sb3-ppo"], "train.steps=20000"]}
KILLS_EACH = sized(10, 1)
CROWD = sized(16, 2)
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _last_step(run: Path) -> int:
    return max((int(path.name) for path in harness.checkpoints(run)), default=0)


def _kill_repeatedly(name: str, folder: Path) -> list[object]:
    words, rng = [*VICTIMS[name], *SMALL, f"output_dir={folder}"], random.Random(name)
    run, kills, in_checkpoint, lost = folder / "runs" / name, 0, 0, 0
    for number in range(KILLS_EACH):
        again = ["resume", f"run={run}"] if run.exists() else [*words, f"name={name}"]
        before, process = _last_step(run), psutil.Popen([*COMMAND, *again], **QUIET)
        if number % 5 == 1:  # while it starts
            time.sleep(rng.uniform(0.3, 4))
        else:
            while process.poll() is None and _last_step(run) <= before:
                time.sleep(0.01)
            if number % 5 in (0, 3):
                while process.poll() is None and not any(run.glob("checkpoints/.new-*")):
                    time.sleep(0.0005)
                time.sleep(rng.uniform(0, 0.005))
            else:
                time.sleep(rng.uniform(0, 0.5))
        seen = _last_step(run)
        with contextlib.suppress(psutil.Error):
            # Every other time the process that feeds MLflow dies too, as in a power cut.
            for member in [process, *(process.children() if number % 2 else [])]:
                member.kill()
        kills += process.wait() == -9
        in_checkpoint += any(run.glob("checkpoints/.new-*"))
        lost += _last_step(run) < seen
    orchestrator("resume", f"run={run}")
    orchestrator(*words, f"name={name}-straight")
    pair = run, run.with_name(f"{name}-straight")
    same = len({harness.final_weights(each) for each in pair}) == 1
    return [
        name,
        kills,
        in_checkpoint,
        lost,
        same,
        *(harness.result(each)["run_id"] for each in pair),
    ]


def kills() -> None:
    """Killed runs

    Five runs are each sent `kill -9` ten times: at start-up, in training, and while a checkpoint is
    being written. Each is then resumed to its end, and set beside one that was never interrupted.
    """
    with scratch() as folder, ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda name: _kill_repeatedly(name, folder), VICTIMS))
        client = harness.mlflow_client(folder)
        for row in rows:
            keys = "train/return", "loss/value", "validation/score", "test/default/return"
            killed, straight = (
                [harness.history(client, run, key) for key in keys] for run in row[-2:]
            )
            row[-2:] = [killed == straight and all(killed)]
        count = len(harness.mlflow_runs(client))
    table(
        [
            "run",
            "kills",
            "in a checkpoint",
            "checkpoints lost",
            "same weights",
            "same points in MLflow",
        ],
        rows,
    )
    print(f"\nMLflow holds {count} runs, for {2 * len(VICTIMS)} run folders.")


def crowd() -> None:
    """A crowd on a new store

    Commands start at once, on an MLflow store that does not exist yet.
    """
    with scratch() as folder:
        words = [*COMMAND, *SMALL, "train.steps=2048", f"output_dir={folder}"]
        jobs = [subprocess.Popen([*words, f"seed={seed}"], **QUIET) for seed in range(CROWD)]
        exits = sum(job.wait() == 0 for job in jobs)
        tracked = harness.mlflow_runs(harness.mlflow_client(folder))
        whole = [
            r
            for r in tracked
            if r.info.status == "FINISHED" and "test/default/return" in r.data.metrics
        ]
    table(
        ["commands", "exit 0", "runs in MLflow", "complete"],
        [[CROWD, exits, len(tracked), len(whole)]],
    )


def outage() -> None:
    """A tracking server that goes away

    The server is killed during a run, and started again a minute later.
    """
    with scratch() as folder:
        port, run = harness.unused_port(), folder / "outputs" / "runs" / "a"
        with harness.mlflow_server(folder / "server", port) as uri:
            words = "name=a", "train.steps=10000000", "train.checkpoint_every=50000"
            process = harness.start(
                *words, f"train.time_limit={sized(80, 10)}", cwd=folder, MLFLOW_TRACKING_URI=uri
            )
            harness.wait_for(lambda: run.exists() and harness.result(run)["run_id"])
        before = results(folder / "outputs")[0]["steps"]
        time.sleep(sized(60, 1))
        meanwhile = results(folder / "outputs")[0]["steps"] - before
        with harness.mlflow_server(folder / "server", port):
            harness.finish(process)
            client = harness.mlflow_client(uri=uri)
            arrived = harness.history(client, harness.result(run)["run_id"], "loss/value")
        logged = series(read_points(run)[0], "loss/value")
    table(
        ["steps trained in the minute", "points logged", "all in MLflow, once"],
        [[f"{meanwhile:,}", len(logged), arrived == logged]],
    )


if __name__ == "__main__":
    run_parts(kills, crowd, outage)
