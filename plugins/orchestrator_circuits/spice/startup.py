"""The settings of a user's `.spiceinit` that change results and can do no harm."""

import os
import re
from pathlib import Path

from orchestrator_circuits.spice.statements import Statement, run_inputs
from orchestrator_circuits.spice.text_files import read_text

FILE = ".spiceinit"
_MAX_BYTES = 100_000
_SETTING = re.compile(r"set (ngbehavior=[a-z0-9]+|ng_nomodcheck|skywaterpdk|enable_noisy_r)")
_OPTIONS = re.compile(r"options?( [a-z0-9_]+(=[a-z0-9_.+-]+)?)+")
SKY130_SETTINGS = ("set ngbehavior=hsa", "set ng_nomodcheck")
SKY130_OPTION = ".option wnflag=1"
"""The width of a finger picks the bin. With this a sized netlist needs no `.spiceinit`."""


def find_startup(netlist: Path) -> Path | None:
    """Where ngspice would look. A run has its own copy, and takes no other."""
    folders = [netlist.parent]
    if not run_inputs(netlist):
        chosen = os.environ.get("SPICE_USERINIT_DIR")
        folders += [*([Path(chosen)] if chosen else []), Path.cwd(), Path.home()]
    return next((each / FILE for each in folders if os.path.isfile(each / FILE)), None)  # noqa: PTH113


def read_startup(path: Path | None) -> list[Statement]:
    """Its safe `set` and `option` lines. Anything else in it could run a program."""
    found = []
    for number, raw in enumerate(read_text(path, _MAX_BYTES).splitlines() if path else [], 1):
        words = re.sub(r"\s*=\s*", "=", re.split(r";|\$ ", raw.lower())[0]).replace('"', "").split()
        lines = [f"set {word}" for word in words[1:]] if words[:1] == ["set"] else [" ".join(words)]
        for line in lines:
            line = re.sub(r"^set (?=wnflag=)", "option ", line)
            if _SETTING.fullmatch(line) or _OPTIONS.fullmatch(line):
                found.append(Statement(line, str(path), number))
    return found
