"""Processes that we start. None outlives us for long, however we end."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any


class Child:
    """A process in a session of its own: Ctrl-C is for its parent, which may still need it.

    If the parent dies, the child gets SIGTERM. After `grace_seconds` it is killed, with every
    process that it started. It works in the folder `scratch`, which is removed at its end.
    `options` are those of `subprocess.Popen`.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        grace_seconds: float,
        scratch: str | None = None,
        **options: Any,
    ) -> None:
        self._scratch = [scratch] if scratch else []
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            command, start_new_session=True, **{"cwd": scratch, **options}
        )
        script = Path(__file__).with_name("watchdog.py")
        arguments = map(str, (os.getpid(), self.process.pid, grace_seconds, *self._scratch))
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", script, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def end(self, patience_seconds: float = 0) -> int:
        """Wait this long for it, then kill it and what it started. Returns its exit code."""
        if self._watchdog.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(patience_seconds)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self._watchdog.kill()
            self._watchdog.wait()
            for folder in self._scratch:
                shutil.rmtree(folder, ignore_errors=True)
        return self.process.wait()


class ConnectedChild(Child):
    """A child with a two-way `connection`. Its last argument is the descriptor of its own end."""

    def __init__(self, command: Sequence[str], grace_seconds: float, **options: Any) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            number = theirs.fileno()
            super().__init__([*command, str(number)], grace_seconds, pass_fds=[number], **options)

    def end(self, patience_seconds: float = 0) -> int:
        self.connection.close()
        return super().end(patience_seconds)


def ending(code: int) -> str:
    """How a process ended, in words that can follow its name."""
    if code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    meaning = "as when memory runs out" if name == "SIGKILL" else signal.strsignal(-code)
    return f"was killed by {name} ({meaning})"
