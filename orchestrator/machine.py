"""What this process may use of its machine."""

import os


def cores() -> int:
    """A sweep divides the cores between its jobs by OMP_NUM_THREADS."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdecimal() and int(share) else usable or 1
