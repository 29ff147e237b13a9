"""The search that tunes conventional controllers on training cases."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from orchestrator import Case, Scenes
from orchestrator_traffic.lights.control.controllers import (
    Actuated,
    FixedTime,
    MaxPressure,
    ScaledProgram,
    actions_of,
)

Kind = TypeVar("Kind", FixedTime, ScaledProgram, Actuated, MaxPressure)
_BATCH = 128
"""How many scenes run at once, on a simulator that sets no limit."""
_TILE = 5
"""On a larger grid, lights this many blocks apart are tuned together."""


def combinations(kind: type[Kind], *values: Sequence[float]) -> list[Kind]:
    return [kind(*settings) for settings in itertools.product(*values)]


def mean_delays(
    make_scenes: Callable[[int], Scenes],
    max_copies: int | None,
    candidates: Sequence[Kind],
    cases: Sequence[Case],
) -> Any:
    """Each candidate's mean delay over the same cases."""
    trials = list(itertools.product(candidates, cases))
    rounds = -(-len(trials) // (max_copies or _BATCH))
    copies = -(-len(trials) // rounds)
    delays = []
    with closing(make_scenes(copies)) as scenes:
        for start in range(0, len(trials), copies):
            batch = [trials[index % len(trials)] for index in range(start, start + copies)]
            settings = zip(*(candidate for candidate, _ in batch), strict=True)
            stacked = type(candidates[0])(*(np.reshape(x, (copies, -1)) for x in settings))
            groups = scenes.reset(seed=0, options={"cases": [case for _, case in batch]})
            ended = np.zeros(copies, np.bool_)
            while not ended.all():
                groups, ended, info = scenes.step(actions_of(stacked, groups))
            lost = info["lost_s"] / np.maximum(info["vehicles"], 1)
            delays.append(np.where(info["failed"], np.inf, lost))
    return np.concatenate(delays)[: len(trials)].reshape(len(candidates), -1).mean(1)


def tune_grid_plan(
    least_delay: Callable[[Sequence[FixedTime]], FixedTime], size: int, shortest: int
) -> FixedTime:
    """The best cycle and pattern of offsets, and then each light's own split and offset.

    `shortest` is the least that a phase can last, with its change.
    """
    row, place = np.divmod(np.arange(size * size), size)
    halves = [shortest + extra for extra in (*range(9), 10, 12, 14, 18, 24, 32, 42)]
    # All together, alternating singly or in pairs, and waves that run to the north-east.
    plans = [
        FixedTime(2 * half, np.full(size * size, half), offset % (2 * half))
        for half in halves
        for offset in (
            0 * row,
            (row + place) * half,
            (row // 2 + place // 2) * half,
            (row + place) * 11,
        )
    ]
    best = least_delay(plans)
    tile = row % _TILE * _TILE + place % _TILE
    for spot in np.unique(tile):
        best = least_delay([best, *_nudged(best, tile == spot, shortest)])
    return best


def _nudged(plan: FixedTime, lights: Any, shortest: int) -> Iterator[FixedTime]:
    for offset, split in ((1, 0), (-1, 0), (3, 0), (-3, 0), (0, 1), (0, -1), (1, -1), (-1, 1)):
        if shortest <= plan.split[lights][0] + split <= plan.cycle - shortest:
            yield FixedTime(plan.cycle, plan.split + split * lights, plan.offset + offset * lights)
