"""Turns any SUMO signal program into green phases, and the changes between them.

A state has SUMO's letter for each link of the junction.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

RANKS = {"G": 2, "g": 1}
"""Green with and without the right of way."""
_YELLOW, _STOP = "yY", "rsu"


class Phase(NamedTuple):
    state: str
    seconds: float
    limits: tuple[float, float] | None = None
    """The `minDur` and `maxDur` of an actuated phase."""


class Green(NamedTuple):
    phase: Phase
    change: list[Phase]
    """What is shown between it and the next green."""


def greens_of(
    program: Sequence[Phase], yellow_seconds: float, crossings: Collection[int]
) -> list[Green]:
    """The phases between the greens keep their place and length.

    A vehicle link whose yellow is missing or too short gets `yellow_seconds`. `crossings` are the
    pedestrians' links, which have no yellow.
    """
    steady = [i for i, phase in enumerate(program) if not set(phase.state) & set(_YELLOW + "u")]
    starts = [
        index
        for before, index in zip(steady[-1:] + steady[:-1], steady, strict=True)
        if _is_green(program[index], program[before], crossings)
    ]
    greens = []
    for start, end in zip(starts, starts[1:] + starts[:1], strict=True):
        count = (end - start - 1) % len(program) + 1
        shown = [program[(start + step) % len(program)] for step in range(count + 1)]
        greens.append(Green(program[start], _with_yellow(shown, yellow_seconds, crossings)))
    return greens


def _is_green(phase: Phase, before: Phase, crossings: Collection[int]) -> bool:
    """It lets a new stream go, or carries vehicles on for more than a clearance."""
    ranks = [[RANKS.get(letter, 0) for letter in x.state] for x in (before, phase)]
    if any(new > old for old, new in zip(*ranks, strict=False)):
        return True
    has_vehicles = any(rank and link not in crossings for link, rank in enumerate(ranks[1]))
    return has_vehicles and (phase.limits is not None or phase.seconds > before.seconds)


def _with_yellow(shown: Sequence[Phase], seconds: float, crossings: Collection[int]) -> list[Phase]:
    """The phases between the first and the last."""
    change: list[Phase] = []
    state = shown[0].state
    warned = [0.0] * len(state)
    for phase in shown[1:]:
        short = [
            link
            for link, (old, new) in enumerate(zip(state, phase.state, strict=False))
            if old in "Gg" + _YELLOW
            and new in _STOP
            and warned[link] < seconds
            and link not in crossings
        ]
        if short:
            letters = ["y" if link in short else old for link, old in enumerate(state)]
            change.append(Phase("".join(letters), seconds - min(warned[link] for link in short)))
        change.append(Phase(phase.state, phase.seconds))
        state = phase.state
        warned = [
            so_far + phase.seconds if new in _YELLOW else 0.0
            for so_far, new in zip(warned, state, strict=False)
        ]
    return change[:-1]


def state_at(greens: Sequence[Green], phase: int, age: float) -> str:
    """What a light shows `age` seconds after this phase turns green, or before if negative."""
    if age >= -1e-9:
        return greens[phase].phase.state
    change = greens[phase - 1].change
    for step in reversed(change):
        age += step.seconds
        if age >= -1e-9:
            return step.state
    return change[0].state
