"""A process that imports the libraries once, and forks a new process for each job that it is sent.

A short job would otherwise spend half of its time on imports. It runs one job at a time, in its own
process group, so that ending the starter ends its job and all that the job has started.
"""

import contextlib
import gc
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any

from orchestrator.support.children import ConnectedChild

SAVING_SECONDS = 3.0
"""After its sweep was killed, a job has this long to save. Then it is killed too."""


class Starter:
    """The sweep's handle on a starter process. That runs `module`, which must call `next_order`."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self.surroundings = dict(environment), os.getcwd()  # noqa: PTH109
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115  # closed by `end`
        child = ConnectedChild(
            [sys.executable, "-m", module],
            SAVING_SECONDS,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=environment,
        )
        self.process, self._connection = child.process, child.connection
        self.end = weakref.finalize(self, _end, child, self._output)

    def send(self, imports: Sequence[str], order: object) -> None:
        """The starter imports these modules, and then forks a process that gets the order."""
        self._output.truncate(0)
        with contextlib.suppress(OSError):  # If the starter is gone, `poll` says so.
            self._connection.send((imports, order))

    def poll(self) -> int | None:
        """The job's exit code once it has ended, or the starter's if that has died."""
        if not self._connection.poll():
            return self.process.poll()
        try:
            code: int = self._connection.recv()
        except (EOFError, OSError):
            return self.process.wait()
        self._kill_leftovers()
        return code

    def last_line(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 2000))
        return self._output.read().decode(errors="replace").strip().rpartition("\n")[2]

    def _kill_leftovers(self) -> None:
        import psutil

        for pid in set(psutil.pids()) - {self.process.pid}:
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == self.process.pid:
                    os.kill(pid, signal.SIGKILL)


def _end(child: ConnectedChild, output: IO[bytes]) -> None:
    child.end()
    output.close()


def next_order() -> Any:
    """The starter's main loop. It forks for each order, and returns the order in the fork."""
    connection = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, OSError):  # The sweep is gone.
        while True:
            imports, order = connection.recv()
            # Elsewhere than on Linux, system libraries may not survive a fork.
            for name in imports if sys.platform == "linux" else ():
                with contextlib.suppress(Exception):  # The job reports it, if it needs the module.
                    importlib.import_module(name)
            # Otherwise each job's garbage collector would touch, and so copy, the shared memory.
            gc.freeze()
            if not (job := os.fork()):
                connection.close()
                return order
            connection.send(_wait(job))
    os._exit(1)


def _wait(job: int) -> int:
    """Wait for the job's exit code. Pass stop signals on to it, and stay to report its end."""

    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(job, number)

    heard = [x for x in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(x) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heard}
    status = os.waitpid(job, 0)[1]
    for number, handler in before.items():
        signal.signal(number, handler)
    return os.waitstatus_to_exitcode(status)
