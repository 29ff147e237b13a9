"""The problems of the closed tracks."""

import functools
from typing import ClassVar

import numpy as np

from orchestrator import Case
from orchestrator_traffic.roads.problem import TARGET_SPEED, Problem, closeness, mean_speed
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.driver import LENGTH, Driver
from orchestrator_traffic.simulation.roads import Lap, RoadTraffic

_HUMAN = Driver()
_BUNCHING = 50.0
"""Metres left empty when a ring starts, as SUMO's drivers form no waves from an even start."""


@functools.cache
def uniform_speed(length: float, vehicles: int) -> float:
    """The speed of uniform flow, in which all gaps are equal and nobody accelerates."""
    return _HUMAN.steady_speed(length / vehicles - LENGTH)


class Ring(Problem):
    """The first vehicle is the automated one.

    Observation: its speed / 15, its leader's speed less its own / 15, the distance to it / 270.
    Action: its acceleration.
    Reward: 4 x mean speed / 20 - 4 x |acceleration|. With `is_shaped`: the mean speed as a share of
    the uniform-flow speed, less costs on straying from that speed, on acceleration and on
    tailgating, which gains a little at once and calms nothing.
    """

    SWING_COST, EFFORT_COST, CROWDING_COST = 0.2, 0.4, 1.0
    CLOSEST = 0.65
    """The share of a human's gap below which it is tailgating."""
    saved: ClassVar = {"lengths": "lengths", "uniform": "uniform"}

    def __init__(
        self,
        copies: int,
        vehicles: int,
        lengths: tuple[int, int],
        limit: float,
        power: float,
        is_shaped: bool,
    ) -> None:
        self.observation_bounds = [0, -2, 0], [2, 2, max(1, lengths[1] / 270)]
        self.action_bounds = [-limit], [limit]
        self._vehicles, self._range, self._is_shaped = vehicles, lengths, is_shaped
        self._limit, self._power = limit, power
        self.lengths, self.uniform = np.zeros(copies), np.ones(copies)

    def plan(self, row: int, seed: int, case: Case) -> Lap:
        (shortest, longest), count = self._range, self._vehicles
        length = float(case.get("length", shortest + seed % (longest - shortest + 1)))
        self.lengths[row], self.uniform[row] = length, uniform_speed(length, count)
        spacing = max((length - _BUNCHING) / count, LENGTH + _HUMAN.standstill_gap)
        return Lap(
            seed, length, np.linspace(spacing * (count - 1), 0, count), np.arange(count) == 0
        )

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        speed = traffic.speed[:, 0]
        observations = np.empty((len(speed), 3))
        observations[:, 0] = speed[:, 0] / 15
        observations[:, 1] = (speed[:, -1] - speed[:, 0]) / 15
        observations[:, 2] = self._distance(traffic) / 270
        return observations

    def controls(self, actions: Floats) -> Floats:
        if self._power == 1:
            return actions
        return np.asarray(actions * np.abs(actions / self._limit) ** (self._power - 1))

    def _distance(self, traffic: RoadTraffic) -> Floats:
        return np.asarray(traffic.position[:, 0, -1] + self.lengths - traffic.position[:, 0, 0])

    def reward(self, traffic: RoadTraffic, gained: Floats, controls: Floats) -> Floats:
        if self._is_shaped:
            speed, gap = traffic.speed[:, 0, 0], self._distance(traffic) - LENGTH
            pace = mean_speed(gained) - self.SWING_COST * np.abs(speed - self.uniform)
            crowding = np.maximum(
                self.CLOSEST - gap / (_HUMAN.standstill_gap + speed * _HUMAN.headway), 0
            )
            costs = self.CROWDING_COST * crowding + self.EFFORT_COST * np.abs(controls[:, 0])
            return np.asarray(pace / self.uniform - costs)
        return np.asarray(4 * mean_speed(gained) / 20 - 4 * np.abs(controls[:, 0]))


class FigureEight(Problem):
    """The automated vehicles are spread evenly among the humans.

    Observation: every speed / 30, then every position as a share of the lap.
    Action: the acceleration of each automated vehicle, within 3 m/s^2.
    Reward: the closeness of all speeds to 20 m/s, or with `is_shaped` the mean speed / 20.
    """

    VEHICLES = 14

    def __init__(self, automated: int, is_shaped: bool) -> None:
        count = self.VEHICLES
        self.observation_bounds = [0] * 2 * count, [1] * 2 * count
        self.action_bounds = [-3] * automated, [3] * automated
        self._automated = np.isin(np.arange(count), np.arange(automated) * count // automated)
        self._is_shaped = is_shaped

    def plan(self, row: int, seed: int, case: Case) -> Lap:
        """Evenly spaced but for a few metres each, with none in the crossing."""
        places = np.arange(self.VEHICLES)[::-1] + 0.6
        jitter = np.random.default_rng(seed).uniform(-2, 2, self.VEHICLES)
        position = places * at.EIGHT_LENGTH / self.VEHICLES + jitter
        return Lap(seed, at.EIGHT_LENGTH, position, self._automated)

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        laps = traffic.position[:, 0] / at.EIGHT_LENGTH
        return np.hstack([traffic.speed[:, 0] / at.SPEED_LIMIT, laps - np.floor(laps)])

    def reward(self, traffic: RoadTraffic, gained: Floats, controls: Floats) -> Floats:
        if self._is_shaped:
            return mean_speed(gained) / TARGET_SPEED
        return closeness(((traffic.speed[:, 0] - TARGET_SPEED) ** 2).sum(axis=1), self.VEHICLES)
