"""The problems of the closed tracks."""

import functools
from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from orchestrator import Case
from orchestrator_traffic.driver import LENGTH, Driver
from orchestrator_traffic.roads import layouts as at
from orchestrator_traffic.roads.road import METRES, ROAD_SECONDS, Floats, Lap, Traffic

TARGET_SPEED = 20.0
_BUNCHING = 50.0
"""The empty stretch with which a ring starts, as SUMO's drivers make no waves of an even start."""


def box(low: Sequence[float], high: Sequence[float]) -> gym.spaces.Box:
    return gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


def mean_speed(gained: Floats) -> Floats:
    return gained[:, METRES] / np.maximum(gained[:, ROAD_SECONDS], 1e-9)


def closeness(squared_misses: Floats, count: Floats | int) -> Floats:
    """1 when all drive at the target speed, and 0 when all stand or the road is empty."""
    miss = np.sqrt(squared_misses / np.maximum(count, 1)) / TARGET_SPEED
    return np.asarray(np.maximum(1 - miss, 0) * (count > 0))


@functools.cache
def uniform_speed(length: float, vehicles: int) -> float:
    """The ring's yardstick: all gaps equal, and each driver content with its own."""
    return Driver().steady_speed(length / vehicles - LENGTH)


class Ring:
    """The first vehicle is the automated one.

    Observation: its speed / 15, its leader's speed less its own / 15, the distance to it / 270.
    Action: its acceleration.
    Reward: 4 x mean speed / 20 - 4 x |acceleration|, or with `is_shaped` the mean speed as a share
    of the uniform-flow speed.
    """

    def __init__(
        self, copies: int, vehicles: int, lengths: tuple[int, int], limit: float, is_shaped: bool
    ) -> None:
        self.observation_space = box([0, -2, 0], [2, 2, max(1, lengths[1] / 270)])
        self.action_space = box([-limit], [limit])
        self._vehicles, self._range, self._is_shaped = vehicles, lengths, is_shaped
        self.lengths, self.uniform = np.zeros(copies), np.ones(copies)

    def plan(self, row: int, seed: int, case: Case) -> Lap:
        (shortest, longest), count = self._range, self._vehicles
        length = float(case.get("length", shortest + seed % (longest - shortest + 1)))
        self.lengths[row], self.uniform[row] = length, uniform_speed(length, count)
        spacing = max((length - _BUNCHING) / count, LENGTH + Driver().standstill_gap)
        return Lap(seed, length, spacing * np.arange(count)[::-1], np.arange(count) == 0)

    def observe(self, traffic: Traffic, gained: Floats) -> Floats:
        position, speed = traffic.position[:, 0], traffic.speed[:, 0]
        observations = np.empty((len(speed), 3))
        observations[:, 0] = speed[:, 0] / 15
        observations[:, 1] = (speed[:, -1] - speed[:, 0]) / 15
        observations[:, 2] = (position[:, -1] + self.lengths - position[:, 0]) / 270
        return observations

    def reward(self, traffic: Traffic, gained: Floats, actions: Floats) -> Floats:
        if self._is_shaped:
            return mean_speed(gained) / self.uniform
        return np.asarray(4 * mean_speed(gained) / 20 - 4 * np.abs(actions[:, 0]))


class FigureEight:
    """The automated vehicles are spread evenly among the humans.

    Observation: every speed / 30, then every position as a share of the lap.
    Action: the acceleration of each automated vehicle, within 3 m/s^2.
    Reward: the closeness of all speeds to 20 m/s, or with `is_shaped` the mean speed / 20.
    """

    VEHICLES = 14

    def __init__(self, automated: int, is_shaped: bool) -> None:
        count = self.VEHICLES
        self.observation_space = box([0] * 2 * count, [1] * 2 * count)
        self.action_space = box([-3] * automated, [3] * automated)
        self._automated = np.isin(np.arange(count), np.arange(automated) * count // automated)
        self._is_shaped = is_shaped

    def plan(self, row: int, seed: int, case: Case) -> Lap:
        """Evenly spaced but for a few metres each, with none in the crossing."""
        places = np.arange(self.VEHICLES)[::-1] + 0.6
        jitter = np.random.default_rng(seed).uniform(-2, 2, self.VEHICLES)
        position = places * at.EIGHT_LENGTH / self.VEHICLES + jitter
        return Lap(seed, at.EIGHT_LENGTH, position, self._automated)

    def observe(self, traffic: Traffic, gained: Floats) -> Floats:
        laps = traffic.position[:, 0] / at.EIGHT_LENGTH
        return np.hstack([traffic.speed[:, 0] / at.SPEED_LIMIT, laps - np.floor(laps)])

    def reward(self, traffic: Traffic, gained: Floats, actions: Floats) -> Floats:
        if self._is_shaped:
            return mean_speed(gained) / TARGET_SPEED
        return closeness(((traffic.speed[:, 0] - TARGET_SPEED) ** 2).sum(axis=1), self.VEHICLES)
