"""Ends a child whose parent has died: `python watchdog.py PARENT CHILD SECONDS [FOLDER]`.

It is a separate process, because a thread inside the child could not run while the child hangs
holding the GIL. It is run as a script, with the standard library alone, so that it is small and
starts at once.
"""

import contextlib
import os
import shutil
import signal
import sys
import time

_LOOK_EVERY_SECONDS = 0.1


def watch(parent: int, child: int, grace_seconds: float) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # a scheduler sends them to every process
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(ProcessLookupError):  # the child has ended
        while os.getppid() == parent:
            time.sleep(_LOOK_EVERY_SECONDS)
            os.kill(child, 0)
        os.kill(child, signal.SIGTERM)
        deadline = time.monotonic() + grace_seconds
        while time.monotonic() < deadline:
            time.sleep(_LOOK_EVERY_SECONDS)
            os.kill(child, 0)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
    for folder in sys.argv[4:]:
        shutil.rmtree(folder, ignore_errors=True)
