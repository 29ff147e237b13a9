"""Starts, questions and ends the worker that holds libngspice."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator.toolkit.workers import Worker, WorkerLost
from orchestrator_circuits.ngspice.worker import GAVE_UP, Ngspice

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
    """One worker. After a crash or a time-out it is gone, and a new session is needed."""

    def __init__(self, settings: Sequence[str] = ()) -> None:
        """`settings` are commands that hold for every deck."""
        # It needs a folder of its own, as BSIM4 writes a log of its parameter checks there.
        self.worker = Worker(
            Ngspice, _libraries(), environment=_KEEP_FREED_MEMORY, quiet=True, scratch=True
        )
        self.worker.send("take", [("run", command) for command in settings])
        try:
            self.worker.receive(_START_SECONDS)
        except (UserError, WorkerLost) as error:
            raise NgspiceMissingError(
                f"ngspice's shared library could not be loaded ({error}). {_INSTALL}"
            ) from None

    def request(self, steps: Sequence[Step], timeout_seconds: float) -> Reply:
        self.worker.send("take", steps)
        try:
            vectors, messages = self.worker.receive(timeout_seconds)
        except WorkerLost as lost:
            nothing = [np.empty(0) for verb, _ in steps if verb == "read"]
            if lost.timed_out:
                return Reply(nothing, [f"the time-out of {timeout_seconds:.3g} s"], timed_out=True)
            if self.worker.process.returncode == GAVE_UP:
                return Reply(nothing, self.worker.messages().splitlines())
            how = f"its process {lost.how}"
            warn_once(_log, f"ngspice crashed: {how}. What it was simulating counts as failed.")
            return Reply(nothing, [how])
        return Reply([np.frombuffer(data, kind) for kind, data in vectors], messages)

    def close(self) -> None:
        self.worker.close()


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
