"""Turns any SUMO signal program into green phases, and the changes between them.

A state has SUMO's letter for each link of the junction.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

RANKS = {"G": 2, "g": 1}
"""Green with and without the right of way."""
_YELLOW, _STOP = "yY", "rsu"
_LEAD_IN_SECONDS = 10
"""A shorter phase whose streams all go on into a longer one only gives them a head start."""
_STEP_SECONDS = 4
"""A shorter phase right beside a longer one is a step of the change, whatever it shows."""


class Phase(NamedTuple):
    state: str
    seconds: float
    limits: tuple[float, float] | None = None
    """The least and the most that it may last: an actuated phase's `minDur` and `maxDur`."""


class Green(NamedTuple):
    phase: Phase
    change: list[Phase]
    """What is shown between it and the next green."""


def running_order(program: Sequence[Phase], successors: Sequence[Sequence[int]]) -> list[Phase]:
    """One cycle that passes every green, by steps that the program's `next` attributes allow.

    Phases that are never reached, or only while the program starts up, are left out.
    """
    if not any(successors):
        return list(program)

    def paths_from(start: int) -> dict[int, list[int]]:
        """The shortest way to each phase, the start included if it comes round again."""
        paths: dict[int, list[int]] = {}
        queue = [start]
        for index in queue:
            for then in successors[index] or [(index + 1) % len(program)]:
                if then not in paths:
                    paths[then] = [*paths.get(index, []), then]
                    queue.append(then)
        return paths

    start = 0
    while stray := [index for index in paths_from(start) if start not in paths_from(index)]:
        start = min(stray)
    walk = [start]
    for index in sorted(paths_from(start)):
        is_green = _is_steady(program[index]) and set(program[index].state) & set(RANKS)
        if is_green and index not in walk:
            walk += paths_from(walk[-1])[index]
    return [program[index] for index in walk + paths_from(walk[-1])[start][:-1]]


def greens_of(
    program: Sequence[Phase], yellow_seconds: float, crossings: Collection[int]
) -> list[Green]:
    """The phases between the greens keep their place and length.

    A vehicle link whose yellow is missing or too short gets `yellow_seconds`. `crossings` are the
    pedestrians' links, which have no yellow.
    """
    steady = [index for index, phase in enumerate(program) if _is_steady(phase)]
    starts = [
        index
        for before, index in zip(steady[-1:] + steady[:-1], steady, strict=True)
        if _is_green(program[index], program[before], crossings) and not _is_step(program, index)
    ]
    greens = []
    for start, end in zip(starts, starts[1:] + starts[:1], strict=True):
        count = (end - start - 1) % len(program) + 1
        shown = [program[(start + step) % len(program)] for step in range(count + 1)]
        phase = shown[0]
        if not phase.limits and _is_clearance(program, start, crossings):
            phase = phase._replace(limits=(phase.seconds, math.inf))
        greens.append(Green(phase, with_yellow(shown, yellow_seconds, crossings)))
    return greens


def in_whole_steps(change: Sequence[Phase], step_seconds: float) -> list[Phase]:
    """Round each part of a change up to SUMO's step, as lights change only between steps."""
    return [
        Phase(state, math.ceil(seconds / step_seconds - 1e-6) * step_seconds)
        for state, seconds, _ in change
    ]


def starting_links(old: str, new: str) -> set[int]:
    """The links that gain a green, or the right of way, from one state to the next."""
    pairs = enumerate(zip(old, new, strict=False))
    return {link for link, (was, then) in pairs if RANKS.get(then, 0) > RANKS.get(was, 0)}


def _is_steady(phase: Phase) -> bool:
    return not set(phase.state) & set(_YELLOW + "u")


def _going(phase: Phase) -> set[int]:
    return {link for link, letter in enumerate(phase.state) if letter in RANKS}


def _is_green(phase: Phase, before: Phase, crossings: Collection[int]) -> bool:
    """Whether the phase starts a new stream, or serves vehicles for longer than a clearance."""
    if starting_links(before.state, phase.state):
        return True
    has_vehicles = bool(_going(phase).difference(crossings))
    return has_vehicles and (phase.limits is not None or phase.seconds > before.seconds)


def _run(program: Sequence[Phase], index: int, direction: int) -> list[Phase]:
    """The phases after this one, or before it, as far as the nearest yellow or all-red."""
    run = []
    for step in range(1, len(program)):
        phase = program[(index + direction * step) % len(program)]
        if not (_is_steady(phase) and _going(phase)):
            break
        run.append(phase)
    return run


def _is_step(program: Sequence[Phase], index: int) -> bool:
    """Whether the phase only staggers the start or end of a longer green. Such a phase belongs to a
    change, and keeps its length."""
    phase = program[index]
    longest = phase.limits[1] if phase.limits else phase.seconds
    if longest >= _LEAD_IN_SECONDS:
        return False
    after, before = _run(program, index, 1), _run(program, index, -1)
    for other in after:
        if not _going(phase) <= _going(other):
            break
        if other.seconds > phase.seconds:
            return True
    neighbours = [x for x in after + before if _going(x) & _going(phase)]
    return longest < _STEP_SECONDS and any(x.seconds > phase.seconds for x in neighbours)


def _is_clearance(program: Sequence[Phase], index: int, crossings: Collection[int]) -> bool:
    """A green that must not be cut short, as it gives others their time to get across.

    Either it holds all vehicles that the light ever holds, or it follows the end of a walk signal.
    """
    links = enumerate(zip(*(phase.state for phase in program), strict=False))
    free = {link for link, letters in links if len(set(letters)) == 1}
    going = _going(program[index]) - free
    return going.issubset(crossings) or any(
        (_going(before) - free - going).intersection(crossings) and _going(before) & going
        for before in _run(program, index, -1)
    )


def with_yellow(shown: Sequence[Phase], seconds: float, crossings: Collection[int]) -> list[Phase]:
    """The phases between the first and the last, with yellow added where a link has too little."""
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


def place_of(greens: Sequence[Green], state: str) -> tuple[int, float]:
    """The phase and the age at which a light begins to show this state, or the nearest to it."""
    places = [(index, 0.0, green.phase.state) for index, green in enumerate(greens)]
    for index in range(len(greens)):
        age = 0.0
        for step in reversed(greens[index - 1].change):
            age -= step.seconds
            places.append((index, age, step.state))
    return min(places, key=lambda x: (sum(map(str.__ne__, x[2], state)), x[1]))[:2]
