"""Turns a NEMA controller's two rings into green phases that follow one another.

Each ring shows one phase at a time, and both cross a barrier together. A green here is a pair of
phases, one from each ring.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from orchestrator import UserError
from orchestrator_traffic.lights.control.programs import RANKS, Green, Phase, with_yellow

_PRECEDENCE = "Ggsr"
"""Where two phases differ on a link, the earlier letter shows."""


class Nema(NamedTuple):
    """A `<tlLogic type="NEMA">` as it is written."""

    phases: list[dict[str, str]]
    parameters: dict[str, str]


class _Movement(NamedTuple):
    """One NEMA phase."""

    state: str
    shortest: float
    longest: float
    yellow: float
    red: float


def nema_greens(
    light: str, program: Nema, yellow_seconds: float, crossings: Collection[int]
) -> list[Green]:
    """Each phase that ends gets its own `yellow` and then its `red` before any other begins."""
    try:
        movements = {int(phase["name"]): _movement(phase) for phase in program.phases}
        pairs = [{number: movements[number] for number in x} for x in _pairs(program.parameters)]
    except (KeyError, IndexError, ValueError) as error:
        raise UserError(
            f"The rings of the NEMA light '{light}' cannot be followed. Each must hold one phase "
            "of barrierPhases and one of barrier2Phases. Mend them, or leave the light out of "
            "env.lights."
        ) from error
    greens = []
    for before, now, then in zip(
        pairs[-1:] + pairs[:-1], pairs, pairs[1:] + pairs[:1], strict=True
    ):
        beginning, ending = ([x for n, x in now.items() if n not in y] for y in (before, then))
        shortest = max((x.shortest for x in beginning), default=0)
        longest = max(shortest, *(x.longest for x in ending or now.values()))
        phase = Phase(_together([x.state for x in now.values()]), longest, (shortest, longest))
        lasting = [x for number, x in now.items() if number in then]
        following = Phase(_together([x.state for x in then.values()]), 0)
        shown = [phase, *_clearance(phase.state, ending, lasting), following]
        greens.append(Green(phase, with_yellow(shown, yellow_seconds, crossings)))
    return greens


def seconds_of(time: str) -> float:
    """SUMO writes a time as seconds, as H:M:S or as D:H:M:S."""
    parts = zip(reversed(time.split(":")), (1, 60, 3600, 86_400), strict=False)
    return sum(float(part) * seconds for part, seconds in parts)


def _movement(phase: Mapping[str, str]) -> _Movement:
    greens = (seconds_of(phase.get(key, phase["duration"])) for key in ("minDur", "maxDur"))
    clearances = (max(0.0, seconds_of(phase.get(key, "0"))) for key in ("yellow", "red"))
    return _Movement(phase["state"], *greens, *clearances)


def _pairs(parameters: Mapping[str, str]) -> list[tuple[int, int]]:
    """The pairs of phases that run together, in order. If one ring has fewer phases before a
    barrier, its first phase lasts longer."""

    def numbers(text: str) -> list[int]:
        return [int(number) for number in text.split(",")]

    rings = [
        [number for number in numbers(parameters[key]) if number] for key in ("ring1", "ring2")
    ]
    second = parameters.get("coordinatePhases") or parameters["barrier2Phases"]
    barriers = [numbers(parameters["barrierPhases"]), numbers(second)]
    barriers.sort(key=lambda ends: rings[0].index(ends[0]))
    pairs: list[tuple[int, int]] = []
    for starts, ends in zip(barriers[::-1], barriers, strict=True):
        one, other = (_between(rings[side], starts[side], ends[side]) for side in (0, 1))
        extra = len(one) - len(other)
        pairs += zip(one[:1] * -extra + one, other[:1] * extra + other, strict=True)
    return pairs


def _between(ring: Sequence[int], after: int, last: int) -> list[int]:
    place = ring.index(after) + 1
    turned = [*ring[place:], *ring[:place]]
    return turned[: turned.index(last) + 1]


def _together(states: Sequence[str]) -> str:
    return "".join(min(letters, key=_PRECEDENCE.find) for letters in zip(*states, strict=False))


def _clearance(
    state: str, ending: Sequence[_Movement], lasting: Sequence[_Movement]
) -> Iterator[Phase]:
    """As in SUMO, a protected turn also clears if it then goes on as one that must yield."""
    moments = {0.0, *(x.yellow for x in ending), *(x.yellow + x.red for x in ending)}
    for start, end in pairwise(sorted(moments)):
        letters = list(state)
        for link in range(len(state)):
            yellows = [x.yellow for x in ending if x.state[link] in RANKS]
            if yellows and not any(x.state[link] == "G" for x in lasting):
                letters[link] = "y" if start < max(yellows) else "r"
        yield Phase("".join(letters), end - start)
