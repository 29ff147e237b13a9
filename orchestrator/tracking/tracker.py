"""The Tracker role, as the rest of the core uses it. Importing this does not import MLflow."""

import contextlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from orchestrator.runs.folder import Run, Surveyed
from orchestrator.support.confidential import concealed
from orchestrator.tracking.location import PATIENCE_SECONDS, store_name

log = logging.getLogger(__name__)


@contextlib.contextmanager
def tracked(run: Run) -> Iterator[None]:
    """Mirror the run into MLflow during the block, and wait after it until all has arrived."""
    if not run.tracking():
        run.set_tracking({"store": store_name()})
    mirror = subprocess.Popen(
        [sys.executable, "-P", "-m", "orchestrator.tracking.mirror", run.folder, run.output_dir],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        start_new_session=True,  # out of reach of Ctrl-C
    )
    try:
        yield
    finally:
        try:
            mirror.communicate(b"done", timeout=20)
        except subprocess.TimeoutExpired:
            log.info("Waiting for MLflow. The run itself is saved, so Ctrl-C loses nothing.")
            mirror.wait()
        if mirror.returncode:
            log.warning(
                "MLflow does not have all of '%s' (see its log.txt). The run folder does, and "
                "`runs` sends the rest once MLflow can be reached.",
                run.name,
            )


def fetch_run(run: Run, experiment: str, uid: str) -> bool:
    """Make the folder what MLflow has of the run. Returns whether it has any of it."""
    from orchestrator.tracking.store import Store

    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Exception):
            return Store(run.output_dir).pull(run, experiment, uid)
        time.sleep(2)
    return Store(run.output_dir).pull(run, experiment, uid)


def catch_up(surveyed: Surveyed) -> None:
    """Tell MLflow of the runs that ended while it was not listening."""
    stores: dict[Any, Any] = {}
    for run, result in surveyed:
        state = run.tracking()
        is_behind = result["status"] != "running" and not run.is_mirrored(result)
        if state.get("store") != store_name() or not is_behind:
            continue
        from orchestrator.tracking.store import Store

        try:
            if run.output_dir not in stores:
                stores[run.output_dir] = Store(run.output_dir)
            stores[run.output_dir].push(run)
        except Exception as error:
            reason = concealed(str(error)).partition("\n")[0][:200]
            log.warning("MLflow is behind on '%s' and cannot be reached: %s", run.name, reason)
            return
