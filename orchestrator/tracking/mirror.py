"""The process that keeps MLflow up to date with one run or sweep, until its standard input closes.

That happens too when the run's process is killed, so MLflow learns of it at once.
"""

import contextlib
import glob
import os
import select
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from orchestrator.runs.folder import Run
from orchestrator.support.confidential import brief
from orchestrator.support.errors import UserError
from orchestrator.support.machine import tune_process
from orchestrator.support.signals import leave_stopping_to_parent
from orchestrator.tracking.following import follow
from orchestrator.tracking.location import (
    PATIENCE_SECONDS,
    database_file,
    tracking_uri,
)

INTERVAL_SECONDS = 2.0
YOUNG_SECONDS = 10.0
"""A sweep's job is first sent at this age or at its end, so a short one is sent only once."""


def _say(run: Run, message: str) -> None:
    with contextlib.suppress(OSError), (run.folder / "log.txt").open("a") as file:
        file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")


def _unsent_children(sweep: Run) -> Iterator[Run]:
    """The sweep's jobs that are due to be sent. They share its mirror, as MLflow imports slowly."""
    if sweep.folder.parent.name == "sweeps":
        uid = sweep.result()["uid"]
        for folder in sorted((sweep.output_dir / "runs").glob(f"{glob.escape(sweep.name)}-*")):
            child = Run(folder, sweep.output_dir)
            with contextlib.suppress(UserError):
                result = child.look()
                if result["status"] == "running":
                    is_due = time.time() - result["started"] > YOUNG_SECONDS
                else:
                    is_due = not child.is_mirrored(result)
                if result.get("parent") == uid and is_due:
                    yield child


def mirror(run: Run) -> int:
    leave_stopping_to_parent()
    is_training = run.result()["status"] == "running"
    from orchestrator.tracking import system_metrics
    from orchestrator.tracking.store import Store

    sampler, wait = None, INTERVAL_SECONDS
    # A server may come back. A file that cannot be written, as on a full disk, will not.
    patience = 5.0 if database_file(tracking_uri(run.output_dir)) else PATIENCE_SECONDS
    store, failing, deadline = None, False, None
    while run.folder.exists():
        try:
            store = store or Store(run.output_dir)
            runs = [run, *_unsent_children(run)]
            if is_training and system_metrics.is_wanted():
                sampler = sampler or system_metrics.Sampler(run)
                sampler.sample([x for x in runs if x is run or x.result()["status"] == "running"])
                wait = min(wait, sampler.interval_seconds)
            for one in runs:
                store.push(one)
        except Exception as error:
            if not failing:
                reason = brief(error, 300)
                _say(run, f"MLflow cannot be reached, and is tried again: {reason}")
            failing = True
            if deadline and time.monotonic() > deadline:
                break
        else:
            if failing:
                failing = False
                _say(run, "MLflow is back and has caught up.")
                continue
            if deadline:
                # A new store may replace a lost one, so send it the other runs too.
                if store.is_new:
                    follow(run.output_dir, thoroughly=False)
                return 0
        if deadline:
            time.sleep(INTERVAL_SECONDS)
        elif select.select([sys.stdin], [], [], wait)[0]:
            if not sys.stdin.buffer.read():  # The run died, and its lock is about to be freed.
                time.sleep(0.2)
            deadline = time.monotonic() + patience
    return 1


if __name__ == "__main__":
    tune_process()
    # Unloading MLflow takes half a second, which the run would wait for.
    os._exit(mirror(Run(Path(sys.argv[1]), Path(sys.argv[2]))))
