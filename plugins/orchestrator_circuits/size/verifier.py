"""Finds an ngspice to check a design on: its program, or else its shared library."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.simulator import Bench, Complexes, CornerBench, NgspiceSimulator, Results

_SECONDS = 120


def open_verifier(circuit: Circuit) -> Bench:
    """It, or a simulation on it, raises `UserError` if ngspice is missing or takes no part."""
    # The program comes first, as it runs the very netlist that the user is given.
    if program := shutil.which("ngspice"):
        return CornerBench(circuit, lambda one: _ProgramBench(one, program))
    try:
        return NgspiceSimulator().open_bench(circuit)
    except NgspiceMissingError:
        raise UserError(
            "ngspice is not installed. Get it with 'apt install ngspice', "
            "'conda install -c conda-forge ngspice' or 'brew install ngspice'."
        ) from None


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
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "design.cir").write_text(design_deck(self._circuit, values), "utf-8")
            try:
                ended = subprocess.run(
                    [self._program, "-b", "--no-spiceinit", "design.cir"],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_SECONDS,
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise UserError(f"ngspice did not run to its end: {error}") from None
        printed = dict(re.findall(r"^(\S+) = (-?[\d.]+(?:E[-+]?\d+)?|failed)$", ended.stdout, re.M))
        names = [spec.quantity for spec in self._circuit.description.specs.values()]
        if not printed.keys() >= set(names):
            words = " ".join(ended.stderr.split())[:300] or "(nothing)"
            raise UserError(f"ngspice could not run the netlist. It says: {words}")
        return [float(printed[name].replace("failed", "nan")) for name in names]
