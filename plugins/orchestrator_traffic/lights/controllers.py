"""Conventional signal control, and the search that tunes it on training cases.

A controller's settings are arrays that broadcast against `[scenes, lights]`, so that one batch can
try many at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from orchestrator_traffic.lights import readings as column

if TYPE_CHECKING:
    from orchestrator import Agents
    from orchestrator_traffic.lights.task import LightsTask

_NATIVE_BATCH = 128
_TILE = 5
"""On a larger grid, lights this many blocks apart are tuned together."""


class FixedTime(NamedTuple):
    """For two phases. The first has `split` seconds of each cycle, its change included."""

    cycle: Any
    split: Any
    offset: Any

    def wants_switch(self, readings: Any) -> Any:
        second_phase = (readings[..., column.CLOCK] - self.offset) % self.cycle >= self.split
        return second_phase != readings[..., column.PHASE]


class ScaledProgram(NamedTuple):
    """Fixed time for any phases: the greens of the light's own program, times a factor."""

    factor: Any

    def wants_switch(self, readings: Any) -> Any:
        return readings[..., column.AGE] >= self.factor * readings[..., column.PLANNED]


class Actuated(NamedTuple):
    """Green lasts while vehicles keep coming within `gap` seconds, or nobody else calls for it."""

    shortest: Any
    gap: Any
    call: Any
    """How many seconds away a vehicle on red is noticed."""
    longest: Any = 45.0

    def wants_switch(self, readings: Any) -> Any:
        age = readings[..., column.AGE]
        done = (readings[..., column.GREEN_GAP] > self.gap) | (age >= self.longest)
        return done & (age >= self.shortest) & (readings[..., column.RED_GAP] <= self.call)


class MaxPressure(NamedTuple):
    """Varaiya (2013): leave a phase once another has more pressure."""

    shortest: Any
    halting_only: Any

    def wants_switch(self, readings: Any) -> Any:
        by_queue = readings[..., column.RED_QUEUE] > readings[..., column.GREEN_QUEUE]
        by_load = readings[..., column.RED_LOAD] > readings[..., column.GREEN_LOAD]
        pressed = np.where(self.halting_only, by_queue, by_load)
        return pressed & (readings[..., column.AGE] >= self.shortest)


Controller = FixedTime | ScaledProgram | Actuated | MaxPressure
_One = TypeVar("_One", FixedTime, ScaledProgram, Actuated, MaxPressure)


def actions_of(controller: Controller, groups: Mapping[str, Agents]) -> dict[str, Any]:
    return {"tl": controller.wants_switch(groups["tl"].observations).astype(np.int64)}


def combinations(kind: type[_One], *values: Sequence[float]) -> list[_One]:
    return [kind(*settings) for settings in itertools.product(*values)]


def least_delay(task: LightsTask, candidates: Sequence[_One]) -> _One:
    """The first of the best, on the same training cases of a conventional task."""
    return candidates[int(np.argmin(_delays(task, candidates)))]


def _delays(task: LightsTask, candidates: Sequence[_One]) -> Any:
    (cases,) = task.cases("train", task.tuning_cases).values()
    trials = list(itertools.product(candidates, cases))
    sumo = task.sumo()
    rounds = -(-len(trials) // (sumo.processes if sumo else _NATIVE_BATCH))
    copies = -(-len(trials) // rounds)
    delays = []
    with closing(task.make_scenes(copies)) as scenes:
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


def tune_grid_plan(task: LightsTask, size: int, shortest: int) -> FixedTime:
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
    best = least_delay(task, plans)
    tile = row % _TILE * _TILE + place % _TILE
    for spot in np.unique(tile):
        best = least_delay(task, [best, *_nudged(best, tile == spot, shortest)])
    return best


def _nudged(plan: FixedTime, lights: Any, shortest: int) -> Iterator[FixedTime]:
    for offset, split in ((1, 0), (-1, 0), (3, 0), (-3, 0), (0, 1), (0, -1), (1, -1), (-1, 1)):
        if shortest <= plan.split[lights][0] + split <= plan.cycle - shortest:
            yield FixedTime(plan.cycle, plan.split + split * lights, plan.offset + offset * lights)
