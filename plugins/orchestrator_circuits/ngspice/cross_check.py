"""Compares a simulator with plain ngspice on the user's own text, before any slow work."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.measures import OF_AMPLIFIER
from orchestrator_circuits.circuit.simulator import CircuitSimulator
from orchestrator_circuits.ngspice import control
from orchestrator_circuits.ngspice.program import Program, find_program
from orchestrator_circuits.ngspice.scripts import GAIN, voltage
from orchestrator_circuits.ngspice.standalone import built_in_script
from orchestrator_circuits.spice.outline import is_request
from orchestrator_circuits.spice.statements import Statement

_DESIGNS, _SPREAD = 3, 0.05
"""How many designs are compared, and how far from the start they lie, as a share of each range."""
_RELATIVE, _DEGREES, _VOLTS = 0.05, 3.0, 2e-3
# These are small differences of large numbers, or jump with a small change.
_FRAGILE = {*OF_AMPLIFIER, "gain_margin", "settling_time", "saturation"}
_LEVELS = {"unity_gain_frequency": "1", "bandwidth": f"{GAIN} / sqrt(2)"}
_PASSED: set[tuple[str, str]] = set()
_log = logging.getLogger(__name__)


def cross_check(circuit: Circuit, simulator: CircuitSimulator) -> None:
    """Raises `UserError` if a spec differs at most of a few designs, at the first corner.

    One design alone may sit at an edge, where the least error in a table shows.
    """
    # A sweep checks the config of each of its jobs, and most have the same circuit.
    key = circuit.fingerprint, repr(simulator)
    if key not in _PASSED and not circuit.is_random and (path := find_program()):
        _compare(circuit, simulator, path)
        _PASSED.add(key)


def _compare(circuit: Circuit, simulator: CircuitSimulator, path: Path) -> None:
    circuit = replace(circuit.at(0), steps_follower=False)
    specs = circuit.description.specs
    circuit = circuit.without([name for name in specs if not _is_comparable(circuit, specs[name])])
    if not circuit.specs:
        return
    designs = _designs(circuit)
    with closing(simulator.open_bench(circuit)) as bench:
        ours = bench.simulate(designs).specs
    with tempfile.TemporaryDirectory() as folder:
        plain = _Plain(circuit, Program(path, circuit.settings), Path(folder))
        try:
            theirs = np.array(list(map(plain.measure, designs, ours)))
        except UserError as error:
            _log.warning("%s is not cross-checked: %s", circuit.description.netlist, error)
            return
    for column, spec in enumerate(circuit.description.specs.values()):
        pairs = ours[:, column], theirs[:, column]
        # Our NaNs are not compared, since plain ngspice gives even an unstable design a margin.
        known = np.isfinite(pairs[0]) & (np.isfinite(pairs[1]) | (not spec.is_scripted))
        if (apart := known & ~_agree(spec, *pairs)).sum() > known.sum() / 2:
            row = apart.argmax()
            raise _mismatch(circuit, spec, designs[row], pairs[0][row], pairs[1][row])


def _is_comparable(circuit: Circuit, spec: Spec) -> bool:
    """A `.control` block cannot be run as it stands, so only `.meas` lines are compared."""
    if spec.measure in _FRAGILE or spec.measure == "area":
        return False
    if not spec.is_scripted:
        return True
    deck = _home(circuit, spec)
    is_line = _result(spec) in (control.result_of(each) for each in deck.outline.requests)
    return is_line and not any(map(control.changes_results, deck.commands))


def _home(circuit: Circuit, spec: Spec) -> Deck:
    corner = circuit.corners[0]
    return next((deck for deck in corner.testbenches if deck.name == spec.testbench), corner)


def _result(spec: Spec) -> str:
    return (spec.of or "").rpartition(".")[2]


def _designs(circuit: Circuit) -> Floats:
    grid = circuit.grid
    shifts = np.random.default_rng(0).uniform(-_SPREAD, _SPREAD, (_DESIGNS, len(grid.names)))
    shifts[0] = 0
    return grid.values(
        grid.nearest(grid.logs(grid.start) + shifts * (grid.log_high - grid.log_low))
    )


class _Plain:
    """ngspice on the user's own lines, apart from those that a corner changes or we respell."""

    def __init__(self, circuit: Circuit, program: Program, folder: Path) -> None:
        self._circuit, self._program, self._folder = circuit, program, folder

    def measure(self, design: Floats, ours: Floats) -> list[float]:
        circuit, specs = self._circuit, self._circuit.description.specs
        found = self._built_in(design, dict(zip(specs, ours, strict=True)))
        homes = {name: _home(circuit, specs[name]) for name in circuit.ngspice_only}
        for deck in {deck.name: deck for deck in homes.values()}.values():
            saves = [each for each in deck.commands if each.keyword == ".save"]
            printed = self._run(deck, [*deck.card, *deck.netlist, *saves], design, ["run"])
            names = (name for name, home in homes.items() if home is deck)
            found |= {name: printed.get(_result(specs[name]), np.nan) for name in names}
        return [found[name] for name in specs]

    def _built_in(self, design: Floats, ours: Mapping[str, float]) -> dict[str, float]:
        circuit = self._circuit.without(self._circuit.ngspice_only)
        if not (specs := circuit.description.specs):
            return {}
        script = built_in_script(circuit, design)
        # A sweep steps over a narrow notch, so the gain is also read where we say that it crosses.
        for name, spec in specs.items():
            if spec.measure in _LEVELS and np.isfinite(ours[name]):
                gain = f"mag({voltage(circuit.description.output)})"
                script.append(f"ac lin 1 {ours[name]:.12g} {ours[name]:.12g}")
                script.append(f"let sized_level = {gain} / ({_LEVELS[spec.measure]})")
                script.append(f"echo level:{name} = $&sized_level")
        lines = [each for each in circuit.statements if not is_request(each)]
        printed = self._run(circuit.corners[0], lines, design, script)
        found = {name: printed.get(spec.quantity, np.nan) for name, spec in specs.items()}
        crossed = (name for name in specs if abs(printed.get(f"level:{name}", 0) - 1) < 0.01)
        return found | {name: np.fmin(ours[name], found[name]) for name in crossed}

    def _run(
        self, deck: Deck, lines: Sequence[Statement], design: Floats, script: Sequence[str]
    ) -> dict[str, float]:
        text = ["cross-check", *map(_as_written, [*lines, *deck.temperature_lines])]
        text += [f".temp {deck.temperature:g}"] * (not deck.temperature_lines)
        # Of two values for a parameter, the later counts.
        sizes = zip(self._circuit.grid.names, design, strict=True)
        text += [f".param {name}={value:.12g}" for name, value in sizes]
        text += [".control", "set num_threads=1", *script, "echo ended = 1", "quit", ".endc"]
        printed, said = self._program.run(self._folder, deck.name, "\n".join([*text, ".end", ""]))
        if "ended" not in printed:
            raise UserError(f"plain ngspice cannot run it. It says: {said or '(nothing)'}")
        return printed


def _as_written(line: Statement) -> str:
    """Comments were never checked for backticks, or for a model that runs code, so those go."""
    return line.text if line.text.startswith(".mod") else line.written.replace("`", "") or line.text


def _agree(spec: Spec, ours: Floats, theirs: Floats) -> Flags:
    if spec.measure == "phase_margin":  # Where both are negative, neither is a margin.
        return np.asarray((np.abs(ours - theirs) <= _DEGREES) | (np.maximum(ours, theirs) < 0))
    floor = _VOLTS if spec.measure == "voltage" else 1e-15
    return np.asarray(np.abs(ours - theirs) <= _RELATIVE * np.abs(theirs) + floor)


def _mismatch(
    circuit: Circuit, spec: Spec, design: Floats, ours: float, theirs: float
) -> UserError:
    sizes = " ".join(f"{name}={x:.6g}" for name, x in zip(circuit.grid.names, design, strict=True))
    plain = f"{theirs:.6g} {spec.unit}".strip() if np.isfinite(theirs) else "no value"
    return UserError(
        f"For {circuit.description.netlist} with {sizes}, '{spec.quantity}' is "
        f"{f'{ours:.6g} {spec.unit}'.strip()} on this simulator, and plain ngspice gives {plain}. "
        "If the circuit has several operating points, pick one with .nodeset. If it is beyond "
        "the tables, use simulator=ngspice. To go on all the same, add env.cross_check=false."
    )
