"""How this process uses its machine."""

import atexit
import contextlib
import gc
import os
import resource
from pathlib import Path
from typing import NamedTuple

import platformdirs

from orchestrator.support.numba_cache import guard_numba_cache


def cores() -> int:
    """The number of cores that this process may use, within any container's quota."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # no such file, or the word "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        usable = min(usable or 1, quota // period)
    return usable or 1


def threads() -> int:
    """The number of threads to use. A sweep gives each job its share in OMP_NUM_THREADS."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdecimal() and int(share) else cores()


class MemoryLimit(NamedTuple):
    room_bytes: float
    name: str
    """Words that complete the message "the limit is ..."."""


def memory_limit() -> MemoryLimit:
    """The tightest of the machine's memory, a container's quota and the shell's `ulimit`."""
    import psutil

    total, used = psutil.virtual_memory().total, psutil.Process().memory_info()
    limits = [MemoryLimit(total, f"this machine's {gigabytes(total)}")]
    with contextlib.suppress(OSError, ValueError):  # no such file, or the word "max"
        quota = int(Path("/sys/fs/cgroup/memory.max").read_text())
        limits.append(MemoryLimit(quota, f"this container's {gigabytes(quota)}"))
    for flag, kind, taken in (
        ("-v", resource.RLIMIT_AS, used.vms),
        ("-d", resource.RLIMIT_DATA, getattr(used, "data", 0)),
    ):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            name = f"the {gigabytes(most)} of `ulimit {flag}`, with {gigabytes(taken)} in use"
            limits.append(MemoryLimit(most - taken, name))
    return min(limits)


def gigabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB".replace(".0 ", " ")


def cache_root() -> Path:
    """Where plugins keep what they can compute again."""
    root = os.environ.get("ORCHESTRATOR_CACHE") or platformdirs.user_cache_dir("orchestrator")
    return Path(root).expanduser().absolute()


def tune_process() -> None:
    """Speed up a process that we own. Call it before NumPy is imported."""
    # Idle BLAS threads spin, and NumPy only ever multiplies small matrices here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch makes a million objects, which the collector would scan again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    guard_numba_cache()
