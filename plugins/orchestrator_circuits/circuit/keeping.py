"""Copies a circuit's files into a run, which then needs nothing outside its folder."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.yaml_files import FORMAT, read_yaml
from orchestrator_circuits.spice import startup
from orchestrator_circuits.spice.deck import MAX_FILES
from orchestrator_circuits.spice.statements import (
    MAX_BYTES,
    REFERENCE,
    Line,
    confined,
    included,
    logical_lines,
    referred,
    resolved,
)
from orchestrator_circuits.spice.text_files import read_text

_CIRCUIT, _CORNERS = "circuit.yaml", "corners.yaml"


class Keeper:
    """The copies lie side by side, and include each other by name."""

    def __init__(self, circuit: Circuit, folder: Path) -> None:
        self._circuit, self._folder = circuit, folder
        self._files = _reachable(circuit.files)
        self._names: dict[Path, str] = {}
        self._written = False
        taken = {_CIRCUIT, _CORNERS, startup.FILE}
        for real in self._files:
            name = re.sub(r"[^a-z0-9_.-]", "_", real.name.lower())[-100:]
            while name in taken:
                name = f"{len(taken)}_{name}"
            taken.add(name)
            self._names[real] = name

    def keep_circuit(self, path: Path) -> Path:
        def kept(name: str) -> str:
            file = resolved(included(path, name))
            return self.keep_deck(file).name if file in self._names else name

        content = read_yaml(path)
        for key in ("netlist", "models", "testbenches"):
            if given := content.get(key):
                content[key] = list(map(kept, given)) if isinstance(given, list) else kept(given)
        # With the steps written out, a change to their defaults cannot move a stored run's grid.
        for name, parameter in self._circuit.description.parameters.items():
            given = content["parameters"][name]
            given = given if isinstance(given, dict) else {"low": given[0], "high": given[1]}
            content["parameters"][name] = given | {"step": repr(parameter.step)}
        text = yaml.safe_dump({"format": FORMAT} | content, sort_keys=False, allow_unicode=True)
        (self._folder / _CIRCUIT).write_text(text, encoding="utf-8")
        if settings := self._circuit.startup:
            (self._folder / startup.FILE).write_text("\n".join(settings) + "\n", encoding="utf-8")
        return self._folder / _CIRCUIT

    def keep_corners(self, path: Path) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copyfile(path, self._folder / _CORNERS))

    def keep_deck(self, path: Path) -> Path:
        """A SPICE file's copy. The first call copies them all."""
        if not self._written:
            self._folder.mkdir(parents=True, exist_ok=True)
            for real, reached in self._files.items():
                text = _copy(reached, self._names, self._circuit.unused)
                (self._folder / self._names[real]).write_text(text, encoding="utf-8")
            self._written = True
        return self._folder / self._names[path.resolve()]


def _copy(path: Path, names: Mapping[Path, str], unused: Collection[str]) -> str:
    """A file's text line for line, with the files that it includes called as in `names`.

    The subcircuits that the circuit does not use are left blank if they hold models. Those are a
    kit's devices, which are most of its size.
    """
    text = read_text(path, MAX_BYTES)
    raw, lines = text.splitlines(), logical_lines(text, False)

    def replace(first: int, last: int, new: str) -> None:
        raw[first - 1 : last] = [new, *[""] * (last - first)]

    for line, reference in _references(lines):
        if name := names.get(resolved(referred(path, reference))):
            call = f".lib {name} {reference[4]}" if reference[4] else f".include {name}"
            replace(line.first, line.last, call)
    opened: list[Line] = []
    last_model = 0
    for line in lines:
        keyword, *rest = line.text[:200].lower().split()
        last_model = line.first if keyword == ".model" else last_model
        if keyword == ".subckt" and rest:
            opened.append(line)
        elif keyword == ".ends" and opened:
            head = opened.pop()
            if not opened and last_model > head.first and head.text.lower().split()[1] in unused:
                replace(head.first, line.last, "")
    return "\n".join(raw) + "\n"


def _reachable(files: Mapping[Path, Path]) -> dict[Path, Path]:
    """`files`, and within the limits those that their other sections include."""
    found, waiting, size = dict(files), list(files.values()), 0
    for path in waiting:
        for _, reference in _references(logical_lines(read_text(path, MAX_BYTES), False)):
            if (real := resolved(child := referred(path, reference))) not in found:
                with suppress(UserError, ValueError):
                    text = read_text(confined(path, child), MAX_BYTES)
                    logical_lines(text, False)
                    if (size := size + len(text)) > MAX_BYTES or len(found) >= MAX_FILES:
                        return found
                    found[real] = child
                    waiting.append(child)
    return found


def _references(lines: list[Line]) -> Iterator[tuple[Line, re.Match[str]]]:
    for line in lines:
        keyword = line.text[:4].lower()
        reference = keyword in (".inc", ".lib") and REFERENCE.fullmatch(line.text)
        if reference and not line.is_command and not line.section:
            yield line, reference
