"""Describes each green of a light by the movements that it serves, whatever the junction."""

import numpy as np

from orchestrator_traffic.lights.control import features as feature
from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.readings import HALTING_SPEED, HIGHEST, SLOW_SPEED
from orchestrator_traffic.lights.control.scores import (
    Layout,
    Weights,
    fullness,
    going,
    may_lock,
    rule_scores,
    weight_of,
)
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.jit import inlined, kernel

_HEADWAY_SECONDS, _ACCELERATION = 1.8, 2.0
_NEAR_M = 100.0
_RULE, _NEARNESS = Weights(), Weights(per_minute=0.0)
_FEW = 0.02
"""Added to every score, so that the choice between nobody and one far away is left to learning."""
_TIE = 1e-12
"""Added to the score of the current green, so that an empty junction keeps it."""


@kernel
def describe(
    rows: Floats,
    layout: Layout,
    stuck: Floats,
    crossing: Floats,
    lights: tuple[Ints, Floats, Flags, Floats, Floats],
    favour: Floats,
    metres: float,
    is_cyclic: bool,
    seen: Floats,
) -> None:
    """Fill `seen[light, choice, feature]`. The choices are all greens, or this one and the next.

    `lights` holds each one's green, its age, whether it may end, the seconds since each green was
    on, and those of the change between any two.
    """
    phase, age, free, red_for, changes = lights
    table = np.zeros((*layout.ranks.shape[:2], feature.FEATURES))
    table[:, :, feature.INSIDE] = crossing
    _count(rows, layout, stuck, phase, age, changes, table)
    _look_along(rows, layout, phase, metres, table)
    scores = table[:, :, feature.SCORE] = rule_scores(rows, layout, stuck, crossing, favour, _RULE)
    is_bound = may_lock(rows, layout)
    for light, now in enumerate(phase):
        count = layout.counts[light]
        claims = scores[light, :count] * favour[light, :count]
        claims[now] += _TIE
        claims = np.log(claims + min(_FEW, claims.max()))
        for choice in range(2 if is_cyclic else count):
            green = (now + choice) % count if is_cyclic else choice
            own, claim = table[light, green], claims[green]
            if is_cyclic and choice:  # The next green is the way to all others.
                claim = np.delete(claims, now).max()
            own[feature.EXISTS], own[feature.SHORTFALL] = 1.0, claims.max() - claim
            if is_bound[light] and claim < claims.max():
                own[feature.SHORTFALL] = HIGHEST
            own[feature.IS_ON], own[feature.IS_FREE] = green == now, free[light]
            own[feature.AGE] = np.log1p(max(age[light], 0.0) / 10)
            own[feature.RED_FOR] = np.log1p(red_for[light, green] / 20)
            own[feature.CHANGE] = (changes[light, now, green] + max(-age[light], 0.0)) / 5
            for index, value in enumerate(own):
                scaled = np.log1p(max(value, 0.0)) if index >= feature.SCORE else value
                seen[light, choice, index] = min(scaled, HIGHEST)


@inlined
def _count(
    rows: Floats,
    layout: Layout,
    stuck: Floats,
    phase: Ints,
    age: Floats,
    changes: Floats,
    table: Floats,
) -> None:
    shares, knots = going(rows, layout), np.array(feature.KNOTS_M)
    crossed = np.full(stuck.shape, -_HEADWAY_SECONDS)
    is_seen = np.zeros(layout.entries.shape, np.bool_)
    for index, row in enumerate(rows):
        light, link = int(row[column.LIGHT]), int(row[column.LINK])
        entry, now, share = layout.entries[light, link], phase[light], row[column.SHARE]
        distance, speed, minutes = row[column.DISTANCE], row[column.SPEED], row[column.WAITED] / 60
        is_first, is_seen[light, entry] = not is_seen[light, entry], True
        knot = min(np.searchsorted(knots, distance, side="right"), len(knots) - 1)
        far = min(1.0, (distance - knots[knot - 1]) / (knots[knot] - knots[knot - 1]))
        moving, weight = min(1.0, speed / SLOW_SPEED), weight_of(row, _NEARNESS)
        drive = _drive_seconds(distance, speed, max(row[column.LIMIT], 1.0))
        for green in range(layout.counts[light]):
            own, rank = table[light, green], layout.ranks[light, green, link]
            goes, went = shares[index, green], shares[index, now]
            for stream, part in enumerate((min(goes, went), goes - went, went - goes)):
                for kind, amount in enumerate((moving, 1 - moving)):
                    at = feature.STREAMS + (2 * stream + kind) * len(knots) + knot
                    own[at - 1] += max(part, 0.0) * amount * (1 - far)
                    own[at] += max(part, 0.0) * amount * far
            own[feature.HELD] += (share - max(goes, went)) * weight
            own[feature.HELD_HALTED] += (share - max(goes, went)) * (1 - moving)
            own[feature.BLOCKED] += (share * rank / 2 - goes) * weight
            if not goes:
                continue
            own[feature.DISCOUNTED] += goes * weight * (1 - 10.0 ** -stuck[light, entry, green])
            own[feature.YIELDING] += 2 * goes * weight * (rank == 1)
            own[feature.MINUTES] += goes * minutes
            own[feature.MOST_MINUTES] = max(own[feature.MOST_MINUTES], minutes)
            own[feature.ON_FOOT] += row[column.ON_FOOT]
            own[feature.INSIDE] += row[column.INSIDE] * (1 - moving)
            own[feature.QUEUES] += goes * is_first * (speed < HALTING_SPEED)
            wait = 0.0 if layout.ranks[light, now, link] else changes[light, now, green]
            earliest = max(drive, wait + max(-age[light], 0.0))
            time = max(earliest, crossed[light, entry, green] + share * _HEADWAY_SECONDS)
            crossed[light, entry, green] = time
            own[feature.SOON] += goes * min(1.0, max(0.0, (11.0 - time) / 2))
            own[feature.LATER] += goes * min(1.0, max(0.0, (22.0 - time) / 4))


@inlined
def _drive_seconds(distance: float, speed: float, limit: float) -> float:
    """The time to cover this distance on a free road, accelerating up to the limit."""
    reached = min(max(limit, speed), np.sqrt(speed**2 + 2 * _ACCELERATION * distance))
    return float((distance + (reached - speed) ** 2 / (2 * _ACCELERATION)) / max(reached, 0.1))


@inlined
def _look_along(rows: Floats, layout: Layout, phase: Ints, metres: float, table: Floats) -> None:
    """Fill the columns for traffic that goes to the next light or comes from the one before."""
    full = fullness(rows, layout)
    for index, row in enumerate(rows):
        light, link = int(row[column.LIGHT]), int(row[column.LINK])
        after, onward = int(row[column.NEXT_LIGHT]), int(row[column.NEXT_LINK])
        if after < 0:
            continue
        gap = row[column.NEXT_DISTANCE] - row[column.DISTANCE]
        weight = np.exp(-row[column.DISTANCE] / _NEAR_M)
        meets = feature.TO_GREEN if layout.ranks[after, phase[after], onward] else feature.TO_RED
        for green in range(layout.counts[light]):
            if layout.ranks[light, green, link]:
                table[light, green, meets] += weight * np.exp(-gap / _NEAR_M)
                table[light, green, feature.TO_QUEUE] += weight * full[index]
        if row[column.NEXT_DISTANCE] <= metres:
            has_green = layout.ranks[light, phase[light], link] > 0
            comes = feature.RELEASED if has_green else feature.HELD_UPSTREAM
            for green in range(layout.counts[after]):
                nearness = np.exp(-row[column.NEXT_DISTANCE] / _NEAR_M)
                table[after, green, comes] += nearness * layout.ranks[after, green, onward] / 2
