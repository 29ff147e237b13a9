"""What a scene's agent sees, does and earns, on any simulator."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator import Case
from orchestrator_traffic.roads.road import METRES, ROAD_SECONDS, Floats, Traffic

TARGET_SPEED = 20.0


class Problem:
    observation_space: gym.spaces.Box
    action_space: gym.spaces.Box

    def plan(self, row: int, seed: int, case: Case) -> Any:
        """The episode that this copy begins."""
        raise NotImplementedError

    def controls(self, actions: Floats) -> Floats:
        """What the simulator is given."""
        return actions

    def observe(self, traffic: Traffic, gained: Floats) -> Floats:
        """`gained` is what the last step added to the totals."""
        raise NotImplementedError

    def reward(self, traffic: Traffic, gained: Floats, controls: Floats) -> Floats:
        """For one of Flow's steps. The env counts it for each that an action is held."""
        raise NotImplementedError


def box(low: Sequence[float], high: Sequence[float]) -> gym.spaces.Box:
    return gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def mean_speed(gained: Floats) -> Floats:
    return gained[:, METRES] / np.maximum(gained[:, ROAD_SECONDS], 1e-9)


def closeness(squared_misses: Floats, count: Floats | int) -> Floats:
    """1 when all drive at the target speed, and 0 when all stand or the road is empty."""
    miss = np.sqrt(squared_misses / np.maximum(count, 1)) / TARGET_SPEED
    return np.asarray(np.maximum(1 - miss, 0) * (count > 0))
