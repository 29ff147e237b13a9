"""How much each green would serve, by a hand-written rule. See docs/cities.md."""

from typing import NamedTuple

import numpy as np

from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.readings import HALTING_SPEED, SLOW_SPEED
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.jit import inlined, kernel

_SPACING_M, _JUNCTION_M = 7.5, 13.0
"""The length that a queued vehicle takes, and that of a junction, which must stay clear."""
_CLOSE_M = 40.0
"""Two lights count as close if their stop lines are nearer than this."""
_DUE_M, _DUE_SECONDS = 35.0, 5.0
"""A vehicle within this distance plus this much driving crosses before the next decision."""
_START_SECONDS = 5.0
"""A vehicle that still stands after this much green is stuck."""
_TENFOLD_SECONDS = 10.0
_RECOVERY_SECONDS = 60.0


class Weights(NamedTuple):
    moving_metres: float = 80.0
    halted_metres: float = 150.0
    """A vehicle's weight falls to 1/e at these distances."""
    per_minute: float = 0.5
    """The weight that a halted vehicle gains for each minute that it has waited."""
    inside: float = 30.0
    """The score that a green gains for clearing a junction, or for protecting a turn that could
    block one."""
    spill: float = 1.0
    """The share of its weight that a vehicle loses if the road to its next light is full.
    These two keep junctions from locking up."""


class Layout(NamedTuple):
    """The lights, padded to one size."""

    counts: Ints
    """The number of each light's greens."""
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
            full[index] = min(1.0, queue / max(gap - _JUNCTION_M, _SPACING_M))
    return full


@inlined
def weight_of(row: Floats, weights: Weights) -> float:
    if row[column.SPEED] >= HALTING_SPEED:
        return float(np.exp(-row[column.DISTANCE] / weights.moving_metres))
    waiting = weights.per_minute * row[column.WAITED] / 60
    return float(np.exp(-row[column.DISTANCE] / weights.halted_metres) + waiting)


@kernel
def rule_scores(
    rows: Floats, layout: Layout, stuck: Floats, crossing: Floats, favour: Floats, weights: Weights
) -> Floats:
    """`[light, green]`, as are `crossing`, the vehicles that crawl through the light's junction,
    and `favour`, the factors by which the scores will be multiplied before a light chooses."""
    scores, shares = weights.inside * crossing, going(rows, layout)
    full = fullness(rows, layout)
    for index, row in enumerate(rows):
        light, link = int(row[column.LIGHT]), int(row[column.LINK])
        weight = weight_of(row, weights) * (1 - weights.spill * full[index])
        for green in range(layout.counts[light]):
            urgency = weights.inside * (
                _is_in_the_way(row) and _protects(layout, light, green, link)
            )
            discount = 10.0 ** -stuck[light, layout.entries[light, link], green]
            scores[light, green] += (weight + urgency) * shares[index, green] * discount
    _make_way(rows, layout, shares, favour, weights.inside, scores)
    return scores


@inlined
def may_lock(rows: Floats, layout: Layout) -> Flags:
    """The lights at risk of gridlock: one whose turning queue reaches the junction behind it, and
    two close ones with such a queue about to pass between them."""
    lights, coming = np.zeros(len(layout.counts), np.bool_), np.zeros(layout.entries.shape)
    for row in rows:
        light = int(row[column.LIGHT])
        lights[light] |= _is_in_the_way(row) and _yields(layout, light, int(row[column.LINK]))
    for row in rows[_due_at_close_light(rows)]:
        after, onward = int(row[column.NEXT_LIGHT]), int(row[column.NEXT_LINK])
        coming[after, onward] += 1
        if coming[after, onward] > 1 and _yields(layout, after, onward):
            lights[int(row[column.LIGHT])] = lights[after] = True
    return lights


@inlined
def _is_in_the_way(row: Floats) -> bool:
    return bool(row[column.INSIDE] > 0 and row[column.SPEED] < SLOW_SPEED)


@inlined
def _due_at_close_light(rows: Floats) -> Ints:
    """The rows of those who would cross on green, and then meet another light at once."""
    gaps = rows[:, column.NEXT_DISTANCE] - rows[:, column.DISTANCE]
    is_due = rows[:, column.DISTANCE] < _DUE_M + _DUE_SECONDS * rows[:, column.SPEED]
    return np.flatnonzero((rows[:, column.NEXT_LIGHT] >= 0) & (gaps < _CLOSE_M) & is_due)


@inlined
def _yields(layout: Layout, light: int, link: int) -> bool:
    """Whether the link must yield under any of the light's greens."""
    return bool((layout.ranks[light, :, link] == 1).any())


@inlined
def _protects(layout: Layout, light: int, green: int, link: int) -> bool:
    """Whether this green gives the right of way to a turn that must yield under another."""
    return bool(layout.ranks[light, green, link] == 2 and _yields(layout, light, link))


@inlined
def _make_way(
    rows: Floats, layout: Layout, shares: Floats, favour: Floats, urgency: float, scores: Floats
) -> None:
    """Two close lights that fill each other's turning lanes at once are locked for good. So they
    choose in turn, and a later one protects the turn to which an earlier one sends a queue."""
    close, sent = _due_at_close_light(rows), np.zeros(layout.entries.shape)
    for light in range(len(scores)):
        for link in np.flatnonzero(sent[light] > 1):
            for green in range(layout.counts[light]):
                scores[light, green] += urgency * _protects(layout, light, green, int(link))
        choice = (scores[light] * favour[light]).argmax()
        for index in close:
            if rows[index, column.LIGHT] == light and shares[index, choice]:
                sent[int(rows[index, column.NEXT_LIGHT]), int(rows[index, column.NEXT_LINK])] += 1
