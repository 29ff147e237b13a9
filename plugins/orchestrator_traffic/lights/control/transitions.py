"""What a light shows between any two of its greens, which its program may never put in a row."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from orchestrator_traffic.lights.control.programs import RANKS, Green, Phase, starting_links


def yellow_only(old: str, new: str, seconds: float, crossings: Collection[int]) -> list[Phase]:
    """RESCO's change: yellow on the links that lose their green, and no all-red."""
    letters = [
        ("r" if link in crossings else "y") if was in RANKS and then not in RANKS else was
        for link, (was, then) in enumerate(zip(old, new, strict=False))
    ]
    return [Phase("".join(letters), seconds)]


def safe_change(
    greens: Sequence[Green], start: int, end: int, yellow_seconds: float, crossings: Collection[int]
) -> list[Phase]:
    """The program's own change if it has one. Otherwise each link that loses its right of way gets
    the longest yellow and clearance that the program ever gives it, and then the new green gets
    its usual lead-in."""
    if end == (start + 1) % len(greens):
        return greens[start].change
    old, new = greens[start].phase.state, greens[end].phase.state
    yellows, cleared = {}, 0.0
    for link, (was, then) in enumerate(zip(old, new, strict=False)):
        if RANKS.get(then, 0) < RANKS.get(was, 0):
            own = [*_endings(greens, link), (yellow_seconds, yellow_seconds)]
            yellows[link] = 0.0 if link in crossings else max(yellow for yellow, _ in own)
            cleared = max(cleared, *(clearance for _, clearance in own))
    change = []
    for since, until in pairwise(sorted({0.0, cleared, *yellows.values()})):
        letters = [
            was if link not in yellows else "y" if since < yellows[link] else "r"
            for link, was in enumerate(old)
        ]
        change.append(Phase("".join(letters), until - since))
    waiting = "".join("r" if link in yellows else was for link, was in enumerate(old))
    return change + _lead_in(greens[end - 1], waiting, new)


def _endings(greens: Sequence[Green], link: int) -> Iterator[tuple[float, float]]:
    """Each time that the link's green ends: its yellow, and the time until others have begun."""
    cycle: list[tuple[str, float, bool]] = []
    for before, (phase, change) in zip([greens[-1], *greens], greens, strict=False):
        shortest, longest = phase.limits or (phase.seconds, phase.seconds)
        # A green that starts no stream, or that may not be cut short, is part of a clearance.
        clears = longest == math.inf or not starting_links(before.phase.state, phase.state)
        cycle.append((phase.state[link], shortest, clears))
        cycle += [(step.state[link], step.seconds, True) for step in change]
    for index, (letter, *_) in enumerate(cycle):
        if cycle[index - 1][0] in RANKS and letter not in RANKS:
            yellow = clearance = 0.0
            for shown, seconds, clears in cycle[index:] + cycle[:index]:
                if not clears:
                    break
                yellow, clearance = yellow + seconds * (shown in "yY"), clearance + seconds
            yield yellow, clearance


def _lead_in(before: Green, waiting: str, new: str) -> list[Phase]:
    """The program's last steps before a green: red with yellow, and head starts."""
    steps: list[Phase] = []
    leading = {x for x, then in enumerate(new) if then in RANKS and waiting[x] not in RANKS}
    for state, seconds, _ in reversed(before.change):
        early = starting_links(before.phase.state, state)
        if not (leading := {x for x in leading if state[x] == "u" or x in early}):
            break
        letters = [state[link] if link in leading else held for link, held in enumerate(waiting)]
        steps.insert(0, Phase("".join(letters), seconds))
    return steps
