"""How this process uses its machine."""

import atexit
import gc
import os


def cores() -> int:
    """A sweep divides the cores between its jobs by OMP_NUM_THREADS."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdecimal() and int(share) else usable or 1


def tune_process() -> None:
    """For processes of our own, before NumPy is imported."""
    # Idle BLAS threads spin, and NumPy only ever multiplies small matrices here.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch makes a million objects, which the collector would scan again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
