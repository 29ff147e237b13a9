"""Conventional signal control.

A controller's settings are arrays that broadcast against `[scenes, lights]`, so that one batch can
try many at once.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from orchestrator import Agents
from orchestrator_traffic.lights.control import readings as column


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


def actions_of(controller: Controller, groups: Mapping[str, Agents]) -> dict[str, Any]:
    return {"tl": controller.wants_switch(groups["tl"].observations).astype(np.int64)}
