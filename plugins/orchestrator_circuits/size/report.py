"""A design in words and tables, for the terminal and for the datasheet."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.toolkit.support import print_table
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.figures import amount, engineering, percent
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.size.draws_report import print_draws, yield_words
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.specs.margins import margins

UNSTABLE = (
    "the design is unstable: it has a growing mode with its loop open or closed, its gain crosses "
    "1 more than once, or as a follower it does not settle after a step."
)
_PRINTED_DEVICES = 100


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def sizes_table(circuit: Circuit, values: Floats) -> Table:
    sizes = zip(circuit.grid.names, values, strict=True)
    return Table(["parameter", "size"], [[name, engineering(value)] for name, value in sizes])


def specs_table(sizing: Sizing) -> Table:
    circuit, rows = sizing.circuit, []
    has_corners = len(circuit.corners) > 1
    for column, spec in enumerate(circuit.description.specs.values()):
        value, target = sizing.results.specs[0, column], sizing.targets[column]
        spare = (value - target) * circuit.signs[column]
        row = [spec.quantity, goal(spec, target), amount(spec, value), _margin(spec, spare, target)]
        row += [worst_corner(circuit, sizing.results, column)] * has_corners
        rows.append([*row, "" if math.isnan(target) else "met" if spare >= 0 else "MISSED"])
    return Table(["spec", "target", "value", "margin", *["worst corner"] * has_corners, ""], rows)


def devices_table(sizing: Sizing) -> Table:
    has_corners, rows = len(sizing.circuit.corners) > 1, []
    for point in sizing.inspection.points if sizing.inspection else ():
        numbers = [
            engineering(point.id, "A"),
            f"{point.gm_over_id:.3g} /V",
            f"{point.gm_over_gds:.4g}",
            f"{1000 * point.vds_minus_vdsat:.0f} mV",
        ]
        known = ["-" if "nan" in each else each for each in numbers]
        rows.append([point.name, point.region, *known, *[point.corner] * has_corners])
    header = ["transistor", "region", "Id", "gm/Id", "gm/gds", "Vds - Vdsat"]
    return Table([*header, *["worst corner"] * has_corners], rows)


def print_sizing(sizing: Sizing) -> None:
    print("\n".join(sizing.story), end="\n\n")
    print_table(*sizes_table(sizing.circuit, sizing.values))
    print()
    print_table(*specs_table(sizing))
    print_details(sizing)


def print_details(sizing: Sizing) -> None:
    """The operating points and the draws, if there are any."""
    header, rows = devices_table(sizing)
    if rows:
        print("\nOperating points on ngspice:\n")
        print_table(header, rows[:_PRINTED_DEVICES])
    if rows[_PRINTED_DEVICES:]:
        print(f"These are the first {_PRINTED_DEVICES} of {len(rows):,}. out=FILE.html has all.")
    if sizing.draws:
        print_draws(sizing.draws)


def verdict(sizing: Sizing) -> list[str]:
    """Sentences on whether the spec is met, which simulator says so, and what is missed."""
    where = " at every corner" if len(sizing.circuit.corners) > 1 else ""
    doubts = [f"NOT VERIFIED: {sizing.doubt}"] if sizing.doubt else []
    if sizing.miss:
        return [*_blocks(sizing), *doubts]
    if not (sizing.goal and (draws := sizing.draws)):
        judge = "By the search's simulator" if sizing.doubt else "Verified on ngspice"
        return [f"{judge}: every spec is met{where}.", *doubts]
    wanted = percent(sizing.goal.wanted)
    if sizing.misses_yield:
        spec = list(sizing.circuit.description.specs.values())[draws.limiting]
        return [
            f"A yield of {wanted} is not shown. The best design found has {yield_words(draws)}.",
            f"Limiting: {spec.quantity}, which must be {goal(spec, sizing.targets[draws.limiting])}"
            f" and is missed in {draws.misses[:, draws.limiting].sum():,} of these draws.",
        ]
    if sizing.doubt:
        return [f"Every spec is met{where} when nominal.", *doubts]
    return [f"Verified on ngspice: every spec is met{where}, with a yield of at least {wanted}."]


def _blocks(sizing: Sizing) -> list[str]:
    circuit, specs, blocks = sizing.circuit, sizing.results.specs[0], []
    margin = margins(specs, sizing.targets, circuit.signs)
    for column in np.argsort(margin)[: np.count_nonzero(margin < 0)]:
        spec = circuit.description.specs[circuit.specs[column]]
        reached = (
            "cannot be measured" if np.isnan(specs[column]) else f"is {amount(spec, specs[column])}"
        )
        blocks.append(
            f"{spec.quantity} {reached}, and must be {goal(spec, sizing.targets[column])}"
        )
    also = f" Also {'; '.join(blocks[1:])}." if blocks[1:] else ""
    judge = "" if sizing.doubt else ", as ngspice measures it"
    return [
        f"The spec is not met. This is the nearest design{judge}.",
        f"Blocking: {blocks[0]}.{also}",
        *[UNSTABLE.capitalize()] * sizing.results.is_unstable,
        *["No yield was searched for, as no design meets the spec even without mismatch."]
        * bool(sizing.goal and not sizing.draws),
    ]


def goal(spec: Spec, target: float) -> str:
    return "-" if math.isnan(target) else f"{spec.goal.replace('_', ' ')} {amount(spec, target)}"


def _margin(spec: Spec, spare: float, target: float) -> str:
    if math.isnan(spare):
        return "-"
    return f"{spare:+.2f} deg" if spec.unit == "deg" else f"{100 * spare / abs(target):+.2f} %"


def worst_corner(circuit: Circuit, results: Results, column: int) -> str:
    return circuit.corners[int(results.worst_corners(circuit.signs)[column])].name
