"""Copies a circuit's files into a run, which then needs nothing outside its folder."""

import re
import shutil
from pathlib import Path

import yaml

from orchestrator_circuits.circuit import Circuit, beside
from orchestrator_circuits.spice.deck import reachable, relinked
from orchestrator_circuits.yaml_files import FORMAT, read_yaml

_CIRCUIT, _CORNERS = "circuit.yaml", "corners.yaml"


class Keeper:
    """The copies lie side by side, and include each other by name."""

    def __init__(self, circuit: Circuit, folder: Path) -> None:
        self._folder, self._files = folder, reachable(circuit.files)
        self._names: dict[Path, str] = {}
        self._written = False
        taken = {_CIRCUIT, _CORNERS}
        for real in self._files:
            name = re.sub(r"[^a-z0-9_.-]", "_", real.name.lower())[-100:]
            while name in taken:
                name = f"{len(taken)}_{name}"
            taken.add(name)
            self._names[real] = name

    def keep_circuit(self, path: Path) -> Path:
        content = read_yaml(path)
        for key in ("netlist", "models"):
            if content.get(key) and (file := beside(path, content[key]).resolve()) in self._names:
                content[key] = self.keep_deck(file).name
        text = yaml.safe_dump({"format": FORMAT} | content, sort_keys=False, allow_unicode=True)
        (self._folder / _CIRCUIT).write_text(text, encoding="utf-8")
        return self._folder / _CIRCUIT

    def keep_corners(self, path: Path) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copyfile(path, self._folder / _CORNERS))

    def keep_deck(self, path: Path) -> Path:
        """A SPICE file's copy. The first call copies them all."""
        if not self._written:
            self._folder.mkdir(parents=True, exist_ok=True)
            for real, reached in self._files.items():
                text = relinked(reached, self._names)
                (self._folder / self._names[real]).write_text(text, encoding="utf-8")
            self._written = True
        return self._folder / self._names[path.resolve()]
