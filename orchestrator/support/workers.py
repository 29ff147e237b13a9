"""An object in a process of its own, for code that can crash, hang or leak.

    worker = Worker(Simulation, "scene.xml")  # Simulation("scene.xml") is made over there
    worker.send("step", 10)
    answer = worker.receive(timeout_seconds=60)
    worker.close()

This module is also the worker's program, so it imports nothing that is slow to load.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import IO, Any, NoReturn

import cloudpickle

from orchestrator.support.children import ConnectedChild, ending
from orchestrator.support.errors import Crash, RunError, UserError
from orchestrator.support.failures import explained
from orchestrator.support.signals import leave_stopping_to_parent
from orchestrator.support.terminal import may_close

START_SECONDS = 60.0
"""Allowed for starting and for making the object, beside the first request's own time limit."""
ORPHAN_SECONDS = 1.0
"""Allowed for the object's `close` once the parent has died."""


class WorkerLost(Crash):
    """The worker died, or took too long and was killed."""

    def __init__(self, how: str, timed_out: bool = False) -> None:
        super().__init__(f"A worker process {how}.")
        self.how, self.timed_out = how, timed_out


class Worker:
    """The worker calls `make(*arguments)`, and that object's `close` at its end, if it has one.

    It ignores the signals that ask a run to stop, since the run needs it until it has saved. It
    never outlives this process for long. A `quiet` worker prints nothing, and keeps its standard
    error for `messages`. With `scratch`, it works in a temporary folder that ends with it.
    """

    def __init__(
        self,
        make: Callable[..., object],
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        quiet: bool = False,
        scratch: bool = False,
    ) -> None:
        self._errors = tempfile.TemporaryFile("a+b") if quiet else None  # noqa: SIM115
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} if quiet else {}
        own = {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OMP_NUM_THREADS": "1",
        }
        self._child = ConnectedChild(
            [sys.executable, "-P", "-m", __name__],
            ORPHAN_SECONDS,
            scratch=tempfile.mkdtemp(prefix="orchestrator-") if scratch else None,
            env={**os.environ, **own, **(environment or {})},
            stderr=self._errors,
            **streams,
        )
        self.process, self._connection = self._child.process, self._child.connection
        self._is_starting = True
        self._end = weakref.finalize(self, self._child.end)
        if self._errors:
            weakref.finalize(self, self._errors.close)
        self.send(make, *arguments)

    @property
    def alive(self) -> bool:
        return self._end.alive

    def send(self, method: str | Callable[..., object], *arguments: object) -> None:
        """Call a method of the object. Send to several before receiving, and they work at once."""
        request = cloudpickle.dumps((method, arguments))
        with contextlib.suppress(OSError):  # If the worker is gone, `receive` says so.
            self._connection.send_bytes(request)
        self._asked_at = time.monotonic()

    def receive(self, timeout_seconds: float | None = None) -> Any:
        """The method's result, or its error, or `WorkerLost`. The time counts from `send`."""
        if self._is_starting:
            self._is_starting = False
            try:
                self.receive(timeout_seconds and timeout_seconds + START_SECONDS)
            except BaseException:
                self.close()
                raise
            self._asked_at = time.monotonic()
        left = timeout_seconds and max(0.0, self._asked_at + timeout_seconds - time.monotonic())
        try:
            if not self._connection.poll(left):
                self.close()
                raise WorkerLost(f"gave no answer in {timeout_seconds:g} s", timed_out=True)
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            self.close(ORPHAN_SECONDS)
            raise WorkerLost(ending(self.process.returncode)) from None
        if isinstance(answer := pickle.loads(reply), Exception):
            raise answer
        return answer

    def messages(self) -> str:
        """What a quiet worker has written since this was last asked. Ask between requests."""
        errors: IO[bytes] | None = self._errors
        if errors is None or not errors.seek(0, os.SEEK_END):
            return ""
        errors.seek(0)
        text = errors.read().decode(errors="replace")
        errors.truncate(0)
        return text

    def hang_up(self) -> None:
        """Tell it to close its object and exit, without waiting for that."""
        self._connection.close()

    def close(self, patience_seconds: float = 0) -> None:
        """Give it this long to exit, and then kill it."""
        self._child.end(patience_seconds)
        self._end()

    def __getstate__(self) -> NoReturn:
        raise TypeError("its episodes are in other processes")


def _serve(connection: Connection) -> None:
    leave_stopping_to_parent()
    host: Any = None
    with contextlib.suppress(EOFError, OSError):  # The parent hung up, or died.
        while True:
            request, answer = connection.recv_bytes(), None
            try:
                with explained():
                    method, arguments = pickle.loads(request)
                    if callable(method):
                        host = method(*arguments)
                    else:
                        answer = getattr(host, method)(*arguments)
                    reply = cloudpickle.dumps(answer)
            except (UserError, RunError) as error:
                reply = cloudpickle.dumps(error)
            except Exception:
                reply = cloudpickle.dumps(RuntimeError(traceback.format_exc()))
            connection.send_bytes(reply)
    if hasattr(host, "close"):
        host.close()


if __name__ == "__main__":
    with may_close():
        _serve(Connection(int(sys.argv[1])))
