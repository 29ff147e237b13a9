"""Finds an ngspice to check a design on: its shared library, or else its program."""

import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.simulator import Bench, Complexes, CornerBench, NgspiceSimulator, Results

_SECONDS = 120


def open_verifier(circuit: Circuit) -> Bench | None:
    with suppress(NgspiceMissingError):
        return NgspiceSimulator().open_bench(circuit)
    # Debian's `ngspice` package comes without the library.
    if program := shutil.which("ngspice"):
        return CornerBench(circuit, lambda one: _ProgramBench(one, program))
    return None


class _ProgramBench:
    """Runs each design's stand-alone netlist at one corner, and reads the specs that it prints."""

    def __init__(self, circuit: Circuit, program: str) -> None:
        self._circuit, self._program = circuit, str(Path(program).absolute())

    def simulate(self, values: Floats) -> Results:
        specs = np.array([self._run(design) for design in values])
        return Results(specs, np.empty((len(values), 0)), np.full(len(values), np.nan))

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        raise NotImplementedError("The Bode plot comes from the run's own simulator.")

    def close(self) -> None:
        """Each process has ended already."""

    def _run(self, values: Floats) -> list[float]:
        said = ""
        with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
            Path(folder, "design.cir").write_text(design_deck(self._circuit, values), "utf-8")
            said = subprocess.run(
                [self._program, "-b", "--no-spiceinit", "design.cir"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_SECONDS,
            ).stdout
        printed = dict(re.findall(r"^(\S+) = (-?[\d.]+(?:[eE][-+]?\d+)?)$", said, re.M))
        specs = self._circuit.description.specs.values()
        return [float(printed.get(spec.quantity, "nan")) for spec in specs]
