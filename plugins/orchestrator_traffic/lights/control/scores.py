"""How much each green would serve, by a hand-written rule. See docs/cities.md."""

from typing import NamedTuple

import numpy as np

from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.readings import HALTING_SPEED
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.jit import inlined, kernel

SLOW_SPEED = 5.0
_SPACING_M = 7.5
_START_SECONDS = 5.0
"""A vehicle that still stands after this much green is stuck."""
_TENFOLD_SECONDS = 10.0
_RECOVERY_SECONDS = 60.0


class Weights(NamedTuple):
    moving_metres: float = 80.0
    halted_metres: float = 150.0
    """A vehicle's weight falls to 1/e at these distances."""
    per_minute: float = 0.5
    """What waiting adds."""
    inside: float = 30.0
    """What a slow vehicle adds while it is in the way inside another junction."""
    spill: float = 1.0
    """The share of its weight that a vehicle loses if the road to its next light is full.
    These two keep close junctions from locking each other."""


class Layout(NamedTuple):
    """The lights, padded to one size."""

    counts: Ints
    """Of each light's greens."""
    ranks: Ints
    """`[light, green, link]`: 2 with the right of way, 1 if it must yield, and 0 on red."""
    entries: Ints
    """`[light, link]`: the first of the links that start from the same lane."""


@kernel
def note_stuck(
    rows: Floats, layout: Layout, phase: Ints, age: Floats, seconds: float, stuck: Floats
) -> None:
    """`stuck[light, entry, green]` is the power of ten by which that green discounts the lane.

    It grows while the lane's first vehicle stands through the green, wears off on red, and is
    cleared when that vehicle moves.
    """
    before = stuck.copy()
    stuck[:] = 0.0
    is_seen = np.zeros(layout.entries.shape, np.bool_)
    for row in rows:
        light, link = int(row[column.LIGHT]), int(row[column.LINK])
        entry, now = layout.entries[light, link], phase[light]
        is_first, is_seen[light, entry] = not is_seen[light, entry], True
        if not is_first or row[column.WAITED] < max(seconds, _START_SECONDS):
            continue
        for green in range(layout.counts[light]):
            growth = -seconds / _RECOVERY_SECONDS
            if green == now and layout.ranks[light, now, link] and age[light] >= _START_SECONDS:
                growth = seconds / _TENFOLD_SECONDS
            stuck[light, entry, green] = max(0.0, before[light, entry, green] + growth)


@inlined
def going(rows: Floats, layout: Layout) -> Floats:
    """`[row, green]`: 1 if it could go, a half if it must yield, and 0 on red or behind one who
    has red."""
    greens = layout.ranks.shape[1]
    shares, is_open = np.zeros((len(rows), greens)), np.ones((len(rows), greens))
    for index, row in enumerate(rows):
        light, link, lane = int(row[column.LIGHT]), int(row[column.LINK]), int(row[column.LANE])
        for green in range(layout.counts[light]):
            rank = layout.ranks[light, green, link]
            shares[index, green] = row[column.SHARE] * is_open[lane, green] * rank / 2
            if not rank:
                is_open[lane, green] *= 1 - row[column.SHARE]
    return shares


@inlined
def fullness(rows: Floats, layout: Layout) -> Floats:
    """For each row, the share of the lane up to its next light in which slow vehicles stand."""
    slow, full = np.zeros(layout.entries.shape), np.zeros(len(rows))
    for seen in rows:
        light = int(seen[column.LIGHT])
        entry = layout.entries[light, int(seen[column.LINK])]
        slow[light, entry] += seen[column.SHARE] * (seen[column.SPEED] < SLOW_SPEED)
    for index, row in enumerate(rows):
        after, gap = int(row[column.NEXT_LIGHT]), row[column.NEXT_DISTANCE] - row[column.DISTANCE]
        if after >= 0:
            queue = _SPACING_M * slow[after, layout.entries[after, int(row[column.NEXT_LINK])]]
            full[index] = min(1.0, queue / max(gap, 1.0))
    return full


@inlined
def weight_of(row: Floats, weights: Weights) -> float:
    if row[column.SPEED] >= HALTING_SPEED:
        return float(np.exp(-row[column.DISTANCE] / weights.moving_metres))
    waiting = weights.per_minute * row[column.WAITED] / 60
    return float(np.exp(-row[column.DISTANCE] / weights.halted_metres) + waiting)


@kernel
def rule_scores(rows: Floats, layout: Layout, stuck: Floats, weights: Weights) -> Floats:
    """`[light, green]`."""
    scores, shares = np.zeros(layout.ranks.shape[:2]), going(rows, layout)
    full = fullness(rows, layout)
    for index, row in enumerate(rows):
        light, weight = int(row[column.LIGHT]), weight_of(row, weights)
        weight += weights.inside * row[column.INSIDE] * (row[column.SPEED] < SLOW_SPEED)
        weight *= 1 - weights.spill * full[index]
        entry = layout.entries[light, int(row[column.LINK])]
        for green in range(layout.counts[light]):
            discount = 10.0 ** -stuck[light, entry, green]
            scores[light, green] += weight * shares[index, green] * discount
    return scores
