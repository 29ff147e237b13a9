"""Finds an ngspice to check a design on: its program, or else its shared library."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import MARGINS, sweep_hertz
from orchestrator_circuits.circuit.simulator import (
    Bench,
    Complexes,
    CornerByCorner,
    Measured,
    Results,
)
from orchestrator_circuits.ngspice import bench, standalone
from orchestrator_circuits.ngspice.poles import read_poles
from orchestrator_circuits.ngspice.program import Program, find_program
from orchestrator_circuits.ngspice.scripts import FAILED, voltage
from orchestrator_circuits.ngspice.session import NgspiceMissingError, Session
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.ngspice.standalone import CURRENT, SIGN

_SWEEP = "sweep.txt"


def open_verifier(circuit: Circuit) -> Bench:
    """Raises `UserError` if ngspice is missing, as a simulation does if ngspice refuses it."""
    # The program comes first, as it runs the very netlist that the user is given.
    if program := find_program():
        runner = Program(program, circuit.settings)
        return CornerByCorner(circuit, lambda one: _ProgramBench(one, runner))
    try:
        Session().close()
        return CornerByCorner(circuit, NgspiceSimulator().open_bench)
    except NgspiceMissingError:
        raise UserError(
            "ngspice is not installed. Get it with 'apt install ngspice', "
            "'conda install -c conda-forge ngspice' or 'brew install ngspice'."
        ) from None


class _ProgramBench:
    """Runs a design's stand-alone netlists at one corner, and reads the specs that they print."""

    def __init__(self, circuit: Circuit, program: Program) -> None:
        self._circuit, self._program = circuit, program

    def simulate(self, values: Floats) -> Results:
        specs, damping, current = zip(*map(self._measure, values), strict=True)
        results = Results(np.array(specs), np.empty((len(values), 0)), np.array(current))
        return (
            replace(results, damping=np.array(damping))
            if self._circuit.reports_stability
            else results
        )

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        raise NotImplementedError("The Bode plot comes from the run's own simulator.")

    def close(self) -> None:
        """Each process has ended already."""

    def _measure(self, values: Floats) -> tuple[list[float], float, float]:
        """The specs, the damping and the supply's current."""
        circuit, specs = self._circuit, self._circuit.description.specs.values()
        printed, sweep = self._run(values)
        numbers = [printed[spec.quantity] for spec in specs]
        current = printed[CURRENT] if printed.get(CURRENT, FAILED) < FAILED / 10 else np.nan
        if not circuit.needs_poles or sweep is None:
            return numbers, np.nan, current
        hertz = sweep_hertz(circuit.description.gain_at, bench.POINTS_PER_DECADE)
        coarse = sweep[:: standalone.POINTS_PER_DECADE // bench.POINTS_PER_DECADE]
        sweeps, signs = (coarse[:, 1] + 1j * coarse[:, 2])[None], np.array([printed[SIGN]])
        fitted: Measured = {}
        read_poles(circuit, hertz, sweeps, signs, fitted)
        # What ngspice printed stands, unless the design is unstable or its sweep missed a notch.
        for column, spec in enumerate(specs):
            if spec.measure in fitted:
                ours = fitted[spec.measure][0]
                is_earlier = np.isfinite(ours) and not ours > 0.99 * numbers[column]
                if np.isnan(ours) if spec.measure in MARGINS else is_earlier:
                    numbers[column] = ours
        if not circuit.reports_stability:
            return numbers, np.nan, current
        margins = (x for x, spec in zip(numbers, specs, strict=True) if spec.measure in MARGINS)
        rings = circuit.steps_follower and np.isnan(list(margins)).any()
        return numbers, np.minimum(fitted["damping"][0], 0 if rings else 1), current

    def _run(self, values: Floats) -> tuple[dict[str, float], Floats | None]:
        """What the decks print, and the rows of the sweep: hertz, real and imaginary part."""
        circuit, specs = self._circuit, self._circuit.description.specs.values()
        saving = ["set numdgt=16", f"wrdata {_SWEEP} {voltage(circuit.description.output)}"]
        saving.append(f"echo {SIGN} = $&{SIGN}")
        decks = standalone.testbench_decks(circuit, values)
        if any(spec.testbench is None for spec in specs):
            decks[""] = standalone.design_deck(circuit, values, 0, (), saving, [CURRENT])
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            ended = [self._program.run(folder, *deck) for deck in decks.items()]
            sweep = np.loadtxt(folder / _SWEEP) if (folder / _SWEEP).exists() else None
        printed = {key: number for numbers, _ in ended for key, number in numbers.items()}
        if not printed.keys() >= {spec.quantity for spec in specs}:
            words = " ".join(said for _, said in ended).strip() or "(nothing)"
            raise UserError(f"ngspice could not run the netlist. It says: {words}")
        return printed, sweep
