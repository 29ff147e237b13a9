"""The designs that a run saw in training, kept in its folder for the nearest-neighbour baseline."""

import io
import os
import time
import zipfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import Resumable, check_format, write_atomically
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats

FORMAT = 1
MAX_DESIGNS = 200_000
_FILE_ROWS = 20_000


class DesignLog(Resumable):
    """Writes blocks of designs to files of their own, so that processes need no lock."""

    saved: ClassVar = {"designs": "_designs", "specs": "_specs", "rows": "_rows"}

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._designs: list[Designs] = []
        self._specs: list[Floats] = []
        self._rows = 0

    def add(self, designs: Designs, specs: Floats) -> None:
        self._designs.append(designs)
        self._specs.append(specs)
        self._rows += len(designs)
        if self._rows >= _FILE_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return
        np.savez_compressed(
            content := io.BytesIO(),
            format=FORMAT,
            designs=np.concatenate(self._designs).astype(np.int16),
            specs=np.concatenate(self._specs).astype(np.float32),
        )
        self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._folder / f"{time.time_ns()}-{os.getpid()}.npz", content.getvalue())
        self._designs, self._specs, self._rows = [], [], 0


def read_designs(folder: Path, circuit: Circuit) -> tuple[Designs, Floats]:
    """The latest `MAX_DESIGNS` distinct designs, and the specs that training measured for them."""
    known: set[bytes] = set()
    blocks: list[tuple[Any, Any]] = [
        (np.empty((0, len(circuit.grid.names)), np.int64), np.empty((0, len(circuit.specs))))
    ]
    for path in sorted(folder.glob("[0-9]*.npz"), reverse=True):
        designs, specs = (rows[::-1] for rows in _read_block(path, circuit))
        new = []
        for row, design in enumerate(designs):
            if len(known) < MAX_DESIGNS and (key := design.tobytes()) not in known:
                known.add(key)
                new.append(row)
        blocks.append((designs[new], specs[new]))
        if len(known) == MAX_DESIGNS:
            break
    return np.concatenate([x for x, _ in blocks]), np.concatenate([x for _, x in blocks])


def _read_block(path: Path, circuit: Circuit) -> tuple[Designs, Floats]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            check_format({"format": int(archive["format"])}, FORMAT, path)
            designs, specs = archive["designs"].astype(np.int64), archive["specs"]
        if specs.shape != (len(designs), len(circuit.specs)) or (designs > circuit.grid.last).any():
            raise ValueError("they are another circuit's")
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read the designs in {path} ({error}). Delete the file, or leave "
            "nearest_neighbour out of env.rivals."
        ) from error
    return designs, specs
