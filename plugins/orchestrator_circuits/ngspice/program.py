"""Runs decks on the `ngspice` program, in batch mode."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from orchestrator import UserError
from orchestrator_circuits.ngspice.loaded import FIRST_SECONDS, time_limit
from orchestrator_circuits.spice import startup

_RESULT = re.compile(r"^(\S+?) *= *(-?[\d.]+(?:[eE][-+]?\d+)?|failed)(?: |$)", re.M)


def find_program() -> Path | None:
    return Path(found).absolute() if (found := shutil.which("ngspice")) else None


class Program:
    def __init__(self, path: Path, settings: Sequence[str]) -> None:
        """`settings` are the commands of its `.spiceinit`."""
        self._path, self._settings = path, settings
        self._limits: dict[str, float] = {}

    def run(self, folder: Path, name: str, deck: str) -> tuple[dict[str, float], str]:
        """Each `name = number` that the deck prints, with NaN for `failed`, and the complaints.

        The first run of a deck of some `name` sets the time limit for the later ones.
        """
        # Our `.spiceinit` hides the user's, which could run programs. It has the safe settings.
        (folder / startup.FILE).write_text("\n".join(["* settings", *self._settings, ""]))
        (folder / "design.cir").write_text(deck, "utf-8")
        began, limit = time.monotonic(), self._limits.get(name, FIRST_SECONDS)
        try:
            ended = subprocess.run(
                [self._path, "-b", "design.cir"],
                cwd=folder,
                env=os.environ | {"SPICE_USERINIT_DIR": str(folder)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            raise UserError(f"ngspice reached the time-out of {limit:.3g} s.") from None
        except OSError as error:
            raise UserError(f"ngspice did not run to its end: {error}") from None
        self._limits.setdefault(name, time_limit(time.monotonic() - began))
        printed = _RESULT.findall(ended.stdout)
        numbers = {key: float(text.replace("failed", "nan")) for key, text in printed}
        return numbers, " ".join(ended.stderr.split())[:300]
