"""Runs slow jobs on every core, and shows how far they are."""

import logging
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from orchestrator.toolkit.support import threads

_QUIETEST_SECONDS = 20
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


def in_parallel(work: Callable[[_Job], _Result], jobs: Sequence[_Job], label: str) -> list[_Result]:
    """The results in order. Threads serve, since each job mostly waits for its own ngspice."""
    pool, said, results = ThreadPoolExecutor(threads()), time.monotonic(), []
    has_bar = sys.stderr.isatty() and len(jobs) > 1
    try:
        done, console = pool.map(work, jobs), Console(stderr=True)
        for result in track(
            done, label, len(jobs), console=console, transient=True, disable=not has_bar
        ):
            results.append(result)
            if not has_bar and time.monotonic() - said > _QUIETEST_SECONDS:
                _log.info("%s: %d %% done", label, 100 * len(results) // len(jobs))
                said = time.monotonic()
    finally:
        pool.shutdown(cancel_futures=True)
    return results
