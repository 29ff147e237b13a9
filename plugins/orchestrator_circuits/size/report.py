"""A sized design in words and tables."""

import math

import numpy as np

from orchestrator.toolkit.support import print_table
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.size.figures import engineering
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.specs.margins import margins

UNSTABLE = (
    "the design is unstable: it has a growing mode with its loop open or closed, its gain crosses "
    "1 more than once, or as a follower it does not settle after a step."
)


def print_sizes(circuit: Circuit, values: Floats) -> None:
    sizes = zip(circuit.grid.names, values, strict=True)
    print_table(["parameter", "size"], ([name, engineering(value)] for name, value in sizes))
    print()


def print_sizing(sizing: Sizing) -> None:
    circuit = sizing.circuit
    print("\n".join(sizing.story), end="\n\n")
    print_sizes(circuit, sizing.values)
    has_corners = len(circuit.corners) > 1
    rows = []
    for column, spec in enumerate(circuit.description.specs.values()):
        value, target = sizing.results.specs[0, column], sizing.targets[column]
        spare = (value - target) * circuit.signs[column]
        row = [spec.quantity, goal(spec, target), amount(spec, value)]
        row += [
            _margin(spec, spare, target),
            *([worst_corner(circuit, sizing.results, column)] * has_corners),
        ]
        rows.append([*row, "met" if spare >= 0 else "MISSED"])
    print_table(["spec", "target", "value", "margin", *(["worst corner"] * has_corners), ""], rows)


def verdict(sizing: Sizing) -> str:
    """Whether the design holds, on whose word, and if not then what blocks it."""
    circuit = sizing.circuit
    where = " at every corner" if len(circuit.corners) > 1 else ""
    if not sizing.miss:
        judge = "By the search's simulator" if sizing.doubt else "Verified on ngspice"
        return f"{judge}: every spec is met{where}."
    specs = sizing.results.specs[0]
    margin = margins(specs, sizing.targets, circuit.signs)
    blocks = []
    for column in np.argsort(margin)[: np.count_nonzero(margin < 0)]:
        spec = circuit.description.specs[circuit.specs[column]]
        reached = (
            "cannot be measured" if np.isnan(specs[column]) else f"is {amount(spec, specs[column])}"
        )
        blocks.append(
            f"{spec.quantity} {reached}, and must be {goal(spec, sizing.targets[column])}"
        )
    also = f" Also {'; '.join(blocks[1:])}." if blocks[1:] else ""
    also += f"\n{UNSTABLE.capitalize()}" if sizing.results.is_unstable else ""
    judge = "" if sizing.doubt else ", as ngspice measures it"
    return f"The spec is not met. This is the nearest design{judge}.\nBlocking: {blocks[0]}.{also}"


def goal(spec: Spec, target: float) -> str:
    return f"{spec.goal.replace('_', ' ')} {amount(spec, target)}"


def amount(spec: Spec, value: float) -> str:
    if math.isnan(value):
        return "-"
    if spec.unit == "V/V" and value > 0:
        return f"{value:.4g} ({20 * math.log10(value):.1f} dB)"
    return engineering(value, spec.unit, digits=5)


def _margin(spec: Spec, spare: float, target: float) -> str:
    if math.isnan(spare):
        return "-"
    return f"{spare:+.2f} deg" if spec.unit == "deg" else f"{100 * spare / abs(target):+.2f} %"


def worst_corner(circuit: Circuit, results: Results, column: int) -> str:
    given = results.by_corner[0, :, column] * circuit.signs[column]
    return circuit.corners[int(np.nan_to_num(given, nan=-np.inf).argmin())].name
