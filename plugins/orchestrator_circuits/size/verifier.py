"""Finds an ngspice to check a design on: its program, or else its shared library."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import MARGINS, sweep_hertz
from orchestrator_circuits.ngspice import bench, standalone
from orchestrator_circuits.ngspice.loaded import FIRST_SECONDS, time_limit
from orchestrator_circuits.ngspice.poles import judge_sweeps
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.simulator import (
    Bench,
    Complexes,
    CornerBench,
    Measured,
    NgspiceSimulator,
    Results,
)
from orchestrator_circuits.spice import startup

_SWEEP = "sweep.txt"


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
    """Runs a design's stand-alone netlists at one corner, and reads the specs that they print."""

    def __init__(self, circuit: Circuit, program: str) -> None:
        self._circuit, self._program = circuit, str(Path(program).absolute())
        self._limits: dict[str, float] = {}

    def simulate(self, values: Floats) -> Results:
        specs, damping = zip(*map(self._measure, values), strict=True)
        results = Results(np.array(specs), np.empty((len(values), 0)), np.full(len(values), np.nan))
        return replace(results, damping=np.array(damping)) if self._circuit.is_judged else results

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        raise NotImplementedError("The Bode plot comes from the run's own simulator.")

    def close(self) -> None:
        """Each process has ended already."""

    def _measure(self, values: Floats) -> tuple[list[float], float]:
        """The specs, and the damping."""
        circuit, specs = self._circuit, self._circuit.description.specs.values()
        saving = ["set numdgt=16", f"wrdata {_SWEEP} v({circuit.description.output})"]
        decks = standalone.testbench_decks(circuit, values)
        if any(spec.testbench is None for spec in specs):
            decks[""] = standalone.design_deck(circuit, values, after_sweep=saving)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # This one hides the user's, whose safe settings it has.
            (folder / startup.FILE).write_text("\n".join(["* settings", *circuit.settings, ""]))
            ended = [self._run(folder, *deck) for deck in decks.items()]
            sweep = np.loadtxt(folder / _SWEEP) if (folder / _SWEEP).exists() else None
        said = "\n".join(each.stdout for each in ended)
        printed = dict(re.findall(r"^(\S+) = (-?[\d.]+(?:E[-+]?\d+)?|failed)$", said, re.M))
        if not printed.keys() >= {spec.quantity for spec in specs}:
            words = " ".join(" ".join(each.stderr for each in ended).split())[:300] or "(nothing)"
            raise UserError(f"ngspice could not run the netlist. It says: {words}")
        numbers = [float(printed[spec.quantity].replace("failed", "nan")) for spec in specs]
        if not circuit.is_judged or sweep is None:
            return numbers, np.nan
        judged = self._judged(sweep[:, 1] + 1j * sweep[:, 2])
        # A margin that ngspice printed stands, unless the poles say that the design is unstable.
        for column, spec in enumerate(specs):
            if spec.measure in MARGINS and np.isnan(judged[spec.measure]):
                numbers[column] = np.nan
        margins = (x for x, spec in zip(numbers, specs, strict=True) if spec.measure in MARGINS)
        rings = circuit.steps_follower and np.isnan(list(margins)).any()
        return numbers, np.minimum(judged["damping"][0], 0 if rings else 1)

    def _judged(self, fine: Complexes) -> Measured:
        hertz = sweep_hertz(self._circuit.description.gain_at, bench.POINTS_PER_DECADE)
        sweeps = fine[None, :: standalone.POINTS_PER_DECADE // bench.POINTS_PER_DECADE]
        measured: Measured = {}
        judge_sweeps(self._circuit, hertz, sweeps, measured)
        return measured

    def _run(self, folder: Path, name: str, deck: str) -> "subprocess.CompletedProcess[str]":
        (folder / "design.cir").write_text(deck, "utf-8")
        began, limit = time.monotonic(), self._limits.get(name, FIRST_SECONDS)
        try:
            ended = subprocess.run(
                [self._program, "-b", "design.cir"],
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
        return ended
