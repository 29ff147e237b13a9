"""A kit's device with its mismatch on, in a form whose random sources can be moved one by one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.spice.bins import BIN, read_bins
from orchestrator_circuits.spice.elements import Element
from orchestrator_circuits.spice.expressions import Expression
from orchestrator_circuits.spice.nudges import NUDGE, PICK, pick_of, with_nudges
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.table.black_boxes import definition
from orchestrator_circuits.table.families import Family
from orchestrator_circuits.table.probing import Geometry, Model

SMALL_NUDGE = 0.02
"""In standard deviations: small enough that a current follows it in a straight line."""


class RandomDevice(NamedTuple):
    model: Model
    picks: list[Geometry]
    """The arguments of an instance that is nominal, and then of one for each source."""


class Moved(NamedTuple):
    """An element value that a device's random number moves."""

    owner: str
    column: int
    deviation: Expression
    """A passive's, as a share of its value. For a transistor, a factor on what its table gives."""


def random_model(random: Circuit, element: Element, nominal: Model) -> Model:
    """`nominal`, as the circuit with its mismatch on defines it."""
    return replace(nominal, lines=definition(random, element))


def in_bin_of(cell: Family, model: Model, random: Circuit) -> Model:
    """With only the cell's bin, if the cell's own model has only that."""
    binned = [line for line in model.lines if BIN.match(line)]
    if not binned or any(BIN.match(line) for line in cell.model.lines):
        return model
    lines = [Statement(text, "", 0) for text in binned]
    middle = [np.mean(ends) * random.geometry.scale for ends in (cell.widths, cell.lengths)]
    bins = read_bins(lines, random.outline.values({}), random.geometry)
    return model.in_bin(next(each.line.text for each in bins if each.holds(*middle)), binned)


def with_picks(model: Model, ports: int) -> RandomDevice:
    instance = f"xdevice {'0 ' * ports}{model.name}"
    nudged = with_nudges([Statement(text, "", 0) for text in (*model.lines, instance)])
    lines = [f".param {PICK}=0 {NUDGE}={SMALL_NUDGE}", *(x.text for x in nudged.statements[:-1])]
    count = nudged.owners.count("xdevice")
    picks: list[Geometry] = [{pick_of(model.name): number} for number in range(count + 1)]
    return RandomDevice(replace(model, lines=tuple(lines)), picks if count else [{}])
