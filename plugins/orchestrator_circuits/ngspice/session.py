"""Starts, questions and ends the worker that holds libngspice."""

import functools
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.toolkit.support import ending

LIBRARY_VARIABLE = "ORCHESTRATOR_LIBNGSPICE"
# The default tolerance of 0.1 % would be the largest error in a table, and in a comparison.
OPTIONS = ".options reltol=1e-6 vntol=1e-8 abstol=1e-14 noacct"

Step = tuple[Literal["load", "run", "set", "read"], str | Sequence[str]]
_CHATTER = re.compile("not found!|^Note: |^Trying gmin|^Supplies reduced")
# ngspice frees all its memory after each analysis, and asking for it again takes most of the time.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": "100000000", "MALLOC_MMAP_THRESHOLD_": "10000000"}
_START_SECONDS = 60.0
_log = logging.getLogger(__name__)
_INSTALL = (
    "Install it with 'apt install libngspice0' (Debian, Ubuntu), 'conda install -c conda-forge "
    f"ngspice-lib' or 'brew install libngspice', or set {LIBRARY_VARIABLE} to the library's path."
)


class NgspiceMissingError(UserError):
    """ngspice is not installed, or not where we look."""


@dataclass(frozen=True)
class Reply:
    vectors: list[NDArray[Any]]
    """One per `read` step; empty if ngspice did not make it or did not survive."""
    messages: list[str]
    timed_out: bool = False

    @property
    def complete(self) -> bool:
        return all(vector.size for vector in self.vectors)


def refusal(subject: str, replies: Iterable[Reply], advice: str) -> UserError:
    """The error that quotes ngspice."""
    replies = list(replies)
    if late := [reply for reply in replies if reply.timed_out]:
        return UserError(
            f"ngspice reached {late[0].messages[0]} on {subject}. Shorten its analyses, or use "
            "simulator=ngspice with a greater simulator.timeout_seconds."
        )
    said = [line.strip()[:200] for reply in replies for line in reply.messages]
    lines = [line for line in dict.fromkeys(said) if line and not _CHATTER.search(line)][:12]
    quoted = "".join(f"\n  {line}" for line in lines or ["(nothing)"])
    return UserError(f"ngspice cannot simulate {subject}. It says:{quoted}\n{advice}")


class Session:
    """One worker. After a crash or a timeout `alive` is false, and a new session is needed."""

    def __init__(self, settings: Sequence[str] = ()) -> None:
        """`settings` are commands that hold for every deck."""
        self._connection, theirs = Pipe()
        script = Path(__file__).with_name("worker.py")
        scratch = tempfile.mkdtemp(prefix="ngspice-")
        arguments = [str(theirs.fileno()), str(os.getpid()), scratch, *_libraries()]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(script), *arguments],
                env=os.environ | _KEEP_FREED_MEMORY,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Ctrl-C is for the parent, which may still want to finish its step.
                start_new_session=True,
            )
        self._end = weakref.finalize(self, _stop, self.process, self._connection, scratch)
        reply = self._receive(0, _START_SECONDS)
        if not self.alive:
            reason = f" ({reply.messages[0]})" if reply.messages else ""
            raise NgspiceMissingError(
                f"ngspice's shared library could not be loaded{reason}. {_INSTALL}"
            )
        if settings:
            self.request([("run", command) for command in settings], _START_SECONDS)

    @property
    def alive(self) -> bool:
        return self._end.alive

    def request(self, steps: Sequence[Step], timeout_seconds: float) -> Reply:
        # If the worker is gone, receiving says so.
        with suppress(OSError):
            self._connection.send(steps)
        return self._receive(sum(verb == "read" for verb, _ in steps), timeout_seconds)

    def close(self) -> None:
        self._end()

    def _receive(self, reads: int, timeout_seconds: float) -> Reply:
        vectors, messages, timed_out = None, [f"the time-out of {timeout_seconds:.3g} s"], False
        try:
            timed_out = not self._connection.poll(timeout_seconds)
            if not timed_out:
                vectors, messages = self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.close()
            messages = [f"its process {ending(self.process.returncode)}"]
            _warn_of_crash(messages[0])
        if vectors is None:
            self.close()
            return Reply([np.empty(0)] * reads, messages, timed_out)
        return Reply([np.frombuffer(data, kind) for kind, data in vectors], messages)


@functools.cache
def _warn_of_crash(how: str) -> None:
    _log.warning("ngspice crashed: %s. What it was simulating counts as failed.", how)


def _stop(process: "subprocess.Popen[bytes]", connection: Any, scratch: str) -> None:
    process.kill()
    process.wait()
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)


def _libraries() -> list[str]:
    """Where libngspice may be. A bare name is left to the system's loader."""
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        return [str(Path(chosen).expanduser().absolute())]
    name = "libngspice.0.dylib" if sys.platform == "darwin" else "libngspice.so.0"
    prefixes = [sys.prefix, os.environ.get("CONDA_PREFIX"), "/opt/homebrew", "/usr/local"]
    if program := shutil.which("ngspice"):
        prefixes.append(str(Path(program).resolve().parents[1]))
    paths = [Path(prefix, "lib", name) for prefix in prefixes if prefix]
    return [name, *(str(path) for path in paths if path.exists())]
