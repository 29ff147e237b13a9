"""What a scene's agent sees, does and earns, on any simulator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orchestrator import Case
from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.roads import METRES, ROAD_SECONDS, RoadTraffic

TARGET_SPEED = 20.0
Bounds = tuple[Sequence[float], Sequence[float]]
"""The lowest and the highest of each value."""


class Timing(NamedTuple):
    """`warm_up`, `per_action` and `last_stretch` count the simulator's steps."""

    step_seconds: float
    warm_up: int
    per_action: int
    hold: int
    """Flow's steps for each action."""
    actions: int
    """The number of actions in an episode."""
    last_stretch: int
    """The end of the episode, over which some figures are taken."""
    is_staggered: bool


class Problem(Resumable):
    observation_bounds: Bounds
    action_bounds: Bounds

    def plan(self, row: int, seed: int, case: Case) -> Any:
        """The episode that this copy begins."""
        raise NotImplementedError

    def controls(self, actions: Floats) -> Floats:
        """What the simulator is given."""
        return actions

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        """`gained` is what the last step added to the totals."""
        raise NotImplementedError

    def reward(self, traffic: RoadTraffic, gained: Floats, controls: Floats) -> Floats:
        """The reward for one of Flow's steps. The env multiplies it by `hold`."""
        raise NotImplementedError


def mean_speed(gained: Floats) -> Floats:
    return gained[:, METRES] / np.maximum(gained[:, ROAD_SECONDS], 1e-9)


def closeness(squared_misses: Floats, count: Floats | int) -> Floats:
    """1 when all drive at the target speed, and 0 when all stand or the road is empty."""
    miss = np.sqrt(squared_misses / np.maximum(count, 1)) / TARGET_SPEED
    return np.asarray(np.maximum(1 - miss, 0) * (count > 0))
