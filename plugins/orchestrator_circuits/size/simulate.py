"""The `simulate` verb: one design on both simulators, side by side."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import print_table, setting_types, unknown
from orchestrator.toolkit.verbs import read_options
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.description import spice_number
from orchestrator_circuits.circuit.figures import amount
from orchestrator_circuits.circuit.one_design import with_starts
from orchestrator_circuits.circuit.simulator import (
    CircuitSimulator,
    CornerByCorner,
    Results,
    name_of,
)
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.size.datasheet import write_datasheet
from orchestrator_circuits.size.draws_report import yield_words
from orchestrator_circuits.size.files import design_content, write_json
from orchestrator_circuits.size.report import (
    UNSTABLE,
    goal,
    print_details,
    sizes_table,
    specs_table,
    worst_corner,
)
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.size.words import (
    DesignOptions,
    as_command,
    read_outs,
    read_sampler,
    read_subject,
)
from orchestrator_circuits.specs.targets import given_targets, is_spec
from orchestrator_circuits.table.simulator import TableSimulator
from orchestrator_circuits.variation.draws import check_count

_log = logging.getLogger(__name__)


def main(words: Sequence[str]) -> int:
    options, rest = read_options(DesignOptions, words, passes=lambda key: True)
    subject = read_subject(options, words, rest)
    task, given = subject.task, subject.values
    sizes = {key: given[key] for key in given if _is_size(task.circuit, key)}
    values = _read_design(task.circuit, sizes)
    targets = given_targets(task.circuit, {key: given[key] for key in given if key not in sizes})
    if options.process_variation and not options.monte_carlo:
        raise UserError("process_variation= is for random draws. Add monte_carlo=1000.")
    check_count(task.circuit, options.monte_carlo or 0)
    summary, page = read_outs(options.out, [".json"], task, subject.run)
    sampler = read_sampler(task, options, is_wanted=bool(options.monte_carlo))
    circuit = _widened(task.circuit.for_sign_off(), values)
    circuit.check_sizes(values[None])
    if sampler:
        sampler.circuit = circuit
        sampler.check(values)
    chosen = task.checked_simulator()
    name = name_of(chosen)
    if any(word.startswith("simulator=") for word in words):
        results = {name: _simulate(chosen, circuit, values)}
    else:
        results = _on_both(chosen if name == "ngspice" else NgspiceSimulator(), circuit, values)
    pinned = with_starts(circuit, dict(zip(circuit.grid.names, values.tolist(), strict=True)))
    design = Sizing(pinned, targets, pinned.grid.start)
    name, design.results = list(results.items())[-1]
    if sampler and options.monte_carlo and name == "table":
        design.draws = sampler.on_tables(values, targets, options.monte_carlo)
    elif sampler and options.monte_carlo:
        design.draws = sampler.on_ngspice(values, targets, options.monte_carlo, design.results)
    design.inspect(with_waves=page is not None)
    _print(circuit, values, results, targets)
    print_details(design)
    if summary:
        points = design.inspection.points if design.inspection else []
        devices = {each.name: _known(each._asdict()) for each in points}
        write_json(summary, {"simulator": name} | design_content(design) | {"devices": devices})
    if page:
        write_datasheet(page, as_command("simulate", words), [(design, _verdict(design, name))])
    if written := [str(each) for each in (summary, page) if each]:
        print(f"\nWrote {', '.join(written)}")
    return 0


def _is_size(circuit: Circuit, key: str) -> bool:
    """A key that names no spec counts as a size, so that a typo gets the error for sizes."""
    return key.lower() in circuit.grid.names or not is_spec(circuit, key)


def _known(point: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value if isinstance(value, str) or math.isfinite(value) else None
        for key, value in point.items()
        if key != "name"
    }


def _verdict(design: Sizing, simulator: str) -> list[str]:
    where = "On the tables" if simulator == "table" else f"On {simulator}"
    rows = specs_table(design).rows
    missed = dict.fromkeys(row[0] for row in rows if row[-1] == "MISSED")
    outcome = (
        "meets every spec that has a target" if any(row[-1] for row in rows) else "has no targets"
    )
    outcome = f"misses {', '.join(missed)}" if missed else outcome
    subject = "one random die" if design.circuit.is_random else "the nominal design"
    lines = [f"{where}, {subject} {outcome}."]
    if design.draws and design.draws.has_yield:
        lines.append(f"It has {yield_words(design.draws)}.")
    return [*lines, *[UNSTABLE.capitalize()] * design.results.is_unstable]


def _read_design(circuit: Circuit, given: Mapping[str, str]) -> Floats:
    """The netlist's own values, as they stand, with the given ones in their place."""
    grid, corner = circuit.grid, circuit.corners[0]
    design = dict(zip(grid.names, grid.values(grid.start), strict=True))
    for deck in reversed((corner, *corner.testbenches)):
        own = deck.outline.values({})
        design |= {name: own[name] for name in grid.names if own.get(name, 0) > 0}
    for key, text in given.items():
        if key.lower() not in design:
            raise unknown(
                "parameter or key", key, [*design, *circuit.specs, *setting_types(DesignOptions)]
            )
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
    if name_of(simulator) == "ngspice":
        return CornerByCorner(circuit, simulator.open_bench).simulate(values[None])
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
    print_table(*sizes_table(circuit, values))
    print()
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
