"""The Tracker role, as the rest of the core uses it. Importing this does not import MLflow."""

import contextlib
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from orchestrator.runs.folder import Run
from orchestrator.runs.trust import is_own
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
        elif run.tracking().get("deleted"):
            log.warning(
                "'%s' is deleted in MLflow. To see what is new, restore it there.", run.name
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


def send(run: Run) -> None:
    """Mirror the run once, as it stands."""
    with tracked(run):
        pass


def tracked_if_ours(run: Run) -> contextlib.AbstractContextManager[None]:
    """For a command that adds to a run. Someone else's is not copied into this store."""
    is_here = run.folder.parent.name == "runs" and run.tracking().get("store") == store_name()
    is_ours = is_here and os.access(run.folder, os.W_OK) and is_own(run)
    return tracked(run) if is_ours else contextlib.nullcontext()
