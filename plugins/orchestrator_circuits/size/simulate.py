"""The `simulate` verb: one design on both simulators, side by side."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import print_table, setting_types, unknown
from orchestrator.toolkit.verbs import PolicyOptions, check_out, read_options
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.description import spice_number
from orchestrator_circuits.circuit.simulator import CircuitSimulator, Results, name_of
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.size.files import design_content, write_json
from orchestrator_circuits.size.report import UNSTABLE, amount, goal, print_sizes, worst_corner
from orchestrator_circuits.size.words import read_subject
from orchestrator_circuits.table.simulator import TableSimulator

_log = logging.getLogger(__name__)


@dataclass
class SimulateOptions(PolicyOptions):
    out: Path | None = None


def main(words: Sequence[str]) -> int:
    options, rest = read_options(SimulateOptions, words, passes=lambda key: True)
    subject = read_subject(options, words, rest)
    values = _read_design(subject.task.circuit, subject.values)
    circuit = _widened(subject.task.circuit.for_sign_off(), values)
    circuit.check_sizes(values[None])
    if options.out:
        check_out(options.out, [".json"], subject.task, subject.run)
    chosen = subject.task.checked_simulator()
    name = name_of(chosen)
    if any(word.startswith("simulator=") for word in words):
        results = {name: _simulate(chosen, circuit, values)}
    else:
        results = _on_both(chosen if name == "ngspice" else NgspiceSimulator(), circuit, values)
    targets = np.array([circuit.description.fixed_target(each) for each in circuit.specs], float)
    _print(circuit, values, results, targets)
    if options.out:
        name, last = list(results.items())[-1]
        content = design_content(circuit, values, last.specs[0], targets)
        write_json(options.out, {"simulator": name} | content)
        print(f"\nWrote {options.out}")
    return 0


def _read_design(circuit: Circuit, given: Mapping[str, str]) -> Floats:
    """The netlist's own values, as they stand, with the given ones in their place."""
    grid, corner = circuit.grid, circuit.corners[0]
    design = dict(zip(grid.names, grid.values(grid.start), strict=True))
    for deck in reversed((corner, *corner.testbenches)):
        own = deck.outline.values({})
        design |= {name: own[name] for name in grid.names if own.get(name, 0) > 0}
    for key, text in given.items():
        if key.lower() not in design:
            raise unknown("parameter or key", key, [*design, *setting_types(SimulateOptions)])
        try:
            design[key.lower()] = value = spice_number(text)
        except ValueError as error:
            raise UserError(f"{key}={text}: {error}.") from None
        if value <= 0:
            raise UserError(f"{key}={text}: a size must be positive.")
    return np.array(list(design.values()))


def _widened(circuit: Circuit, values: Floats) -> Circuit:
    """For this one design, with ranges that hold it, since tables are made for the ranges."""
    parameters = dict(circuit.description.parameters)
    for (name, each), value in zip(parameters.items(), values, strict=True):
        top = each.low + each.step * math.floor((each.high - each.low) / each.step + 1e-9)
        if not each.low <= value <= top * (1 + 1e-12):
            low, high = min(each.low, value), max(top, value)
            changes = {"low": low, "high": high, "step": (high - low) / 1000}
            parameters[name] = each.model_copy(update=changes)
    description = circuit.description.model_copy(update={"parameters": parameters})
    return replace(circuit, description=description, only_design=values)


def _simulate(simulator: CircuitSimulator, circuit: Circuit, values: Floats) -> Results:
    with closing(simulator.open_bench(circuit)) as bench:
        return bench.simulate(values[None])


def _on_both(ngspice: CircuitSimulator, circuit: Circuit, values: Floats) -> dict[str, Results]:
    """The tables' column is empty where only ngspice measures, and absent if they refuse."""
    try:
        results = {"ngspice": _simulate(ngspice, circuit, values)}
    except NgspiceMissingError as error:
        raise UserError(f"{error} Or add simulator=table.") from None
    if not (rest := circuit.without(circuit.ngspice_only)).specs:
        return results
    try:
        tabled = _simulate(TableSimulator(), rest, values)
    except UserError as error:
        _log.warning("Only ngspice is shown, because: %s", error)
        return results
    return {"table": tabled.widened(np.isin(circuit.specs, rest.specs))} | results


def _print(circuit: Circuit, values: Floats, results: dict[str, Results], targets: Floats) -> None:
    print_sizes(circuit, values)
    last, is_pair, has_corners = list(results.values())[-1], len(results) == 2, circuit.corners[1:]
    rows = []
    for column, spec in enumerate(circuit.description.specs.values()):
        numbers, target = [each.specs[0, column] for each in results.values()], targets[column]
        row = [spec.quantity, *(amount(spec, number) for number in numbers)]
        row += [_difference(numbers[0], numbers[-1], spec.unit)] if is_pair else []
        row += [worst_corner(circuit, last, column)] if has_corners else []
        is_met = (numbers[-1] - target) * circuit.signs[column] >= 0
        judged = [goal(spec, target), "met" if is_met else "MISSED"]
        rows.append(row + (["-", ""] if math.isnan(target) else judged))
    header = ["spec", *results, *["difference"] * is_pair, *["worst corner"] * bool(has_corners)]
    print_table([*header, "target", ""], rows)
    for name, each in results.items():
        if each.is_unstable:
            print(f"\nOn {'the tables' if name == 'table' else name}, {UNSTABLE}")


def _difference(ours: float, theirs: float, unit: str) -> str:
    if math.isnan(ours + theirs) or theirs == 0:
        return "-"
    return f"{ours - theirs:+.2f} deg" if unit == "deg" else f"{100 * (ours / theirs - 1):+.2f} %"
