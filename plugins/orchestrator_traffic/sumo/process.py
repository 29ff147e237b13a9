"""Starts, questions and ends a worker that holds libsumo, which runs one simulation a process."""

import logging
import os
import subprocess
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any, NoReturn

from orchestrator_traffic.sumo.files import refusal, sumo_home

log = logging.getLogger(__name__)
_START_SECONDS = 60.0
_LABELS = ("Warning: ", "Error: ")
"""SUMO goes on after some errors."""


class SumoFailure(Exception):
    """SUMO crashed or hung. Its episode is lost, and the next call starts a new worker."""


class SumoProcess:
    """Calls the methods of a scene object inside a worker. Each new worker gets a fresh copy.

    The scene is pickled, so its class must be importable. Its module may import libsumo late and
    `sumo.running` at the top, and should leave out numba and the core, which are slow to import.
    """

    def __init__(self, scene: object, timeout_seconds: float) -> None:
        self._scene, self._timeout_seconds = scene, timeout_seconds
        self._end: weakref.finalize[Any, Any]
        self._is_new: bool
        self._start()

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def send(self, method: str, *arguments: object) -> None:
        """Send to all workers before receiving from any, and they work side by side."""
        if not self._end.alive:
            self._start()
        self._allowed = self._timeout_seconds + (_START_SECONDS if self._is_new else 0)
        self._deadline = time.monotonic() + self._allowed
        with suppress(OSError):  # if the worker is gone, receiving says so
            self._connection.send((self._scene if self._is_new else None, method, arguments))
        self._is_new = False

    def receive(self) -> Any:
        """Raises `SumoFailure`, or `UserError` with SUMO's words if it rejects its input."""
        try:
            while True:
                if not self._connection.poll(max(0.0, self._deadline - time.monotonic())):
                    self._fail(f"gave no answer in {self._allowed:g} s")
                kind, value = self._connection.recv()
                if kind != "started":
                    break
                self._allowed = self._timeout_seconds
                self._deadline = time.monotonic() + self._allowed
        except (EOFError, OSError):
            self._fail("crashed")
        if kind == "done":
            return value
        said = self._said()
        self.close()
        if kind == "rejected":
            raise refusal("run this scene", f"{said}\n{value}")
        raise value

    def warnings(self) -> list[str]:
        """What SUMO has warned of since this was last asked. Ask between calls."""
        if not self._end.alive:
            return []
        self._messages.seek(0)
        lines = self._messages.read().decode(errors="replace").splitlines()
        if lines:
            self._messages.truncate(0)
        return [line.partition(": ")[2] for line in lines if line.startswith(_LABELS)]

    def close(self) -> None:
        self._end()

    def __getstate__(self) -> NoReturn:
        raise TypeError("SUMO's episodes are in other processes")

    def _start(self) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "SUMO_HOME": str(sumo_home()),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._connection, theirs = Pipe()
        their_lifeline, lifeline = Pipe(duplex=False)
        self._messages: IO[bytes] = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs, their_lifeline:
            ends = [theirs.fileno(), their_lifeline.fileno()]
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), *map(str, ends)],
                pass_fds=ends,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._messages,
                # Ctrl-C is for the parent, which may still want to finish its step.
                start_new_session=True,
            )
        self._is_new = True
        self._end = weakref.finalize(
            self, _stop, self.process, self._connection, lifeline, self._messages
        )

    def _said(self) -> str:
        self._messages.seek(max(0, self._messages.seek(0, os.SEEK_END) - 20_000))
        return self._messages.read().decode(errors="replace")

    def _fail(self, how: str) -> NoReturn:
        last = self._said().strip().rpartition("\n")[2][:300]
        self.close()
        reason = f"SUMO {how}{f' ({last})' if last else ''}"
        log.warning("%s. Its episode counts as failed, and it is started again.", reason)
        raise SumoFailure(reason)


def _stop(process: "subprocess.Popen[bytes]", *files: Any) -> None:
    process.kill()
    process.wait()
    for file in files:
        file.close()
