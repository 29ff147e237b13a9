"""The problems of the open roads."""

import math
from typing import Any

import numpy as np

from orchestrator import Case
from orchestrator_traffic.roads.problem import TARGET_SPEED, Problem, closeness
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation import roads
from orchestrator_traffic.simulation.arrays import Flags, Floats
from orchestrator_traffic.simulation.driver import LENGTH
from orchestrator_traffic.simulation.roads import Demand, RoadTraffic


def _arrivals(rng: np.random.Generator, per_hour: float, seconds: float) -> Floats:
    """Evenly spaced from a random start, to SUMO's millisecond."""
    count = math.ceil(per_hour * seconds / 3600)
    return np.round((np.arange(count) + rng.random()) * 3600 / max(per_hour, 1e-9), 3)


def _every_so_often(rng: np.random.Generator, share: float, count: int) -> Flags:
    return np.diff(np.floor(np.arange(count + 1) * share + rng.random())) > 0


def _top_speeds(rng: np.random.Generator, limit: float, count: int) -> Floats:
    """Drivers differ by a tenth in how they take the limit, and no car does more than 30 m/s."""
    return np.minimum(limit * np.clip(rng.normal(1, 0.1, count), 0.7, 1.3).round(2), at.SPEED_LIMIT)


def filled_places(traffic: RoadTraffic) -> tuple[slice, Flags]:
    """The places that any lane uses, and which of them hold a vehicle."""
    places = max(1, int(traffic.count.max()))
    return slice(places), np.arange(places) < traffic.count[..., None]


class Merge(Problem):
    """The automated vehicles fill the slots, oldest first. One without a slot drives as a human.

    Observation: for each slot its speed, its leader's speed less its own, the gap to its leader,
    its speed less its follower's and the gap to its follower, over 30 m/s or the road's length.
    Action: each slot's acceleration, within 1.5 m/s^2.
    Reward: the closeness of all speeds to 20 m/s, less a tenth of the seconds by which the slots'
    headways fall short of 1 s. With `is_shaped`: the highway's mean speed / 20, plus a bonus for
    each vehicle that leaves the ramp, less a cost for each that cannot enter the road.
    """

    MERGE_BONUS, ENTRY_COST = 8.0, 0.05

    def __init__(
        self,
        slots: int,
        share: float,
        inflows: tuple[float, float],
        seconds: float,
        action_seconds: float,
        is_shaped: bool,
    ) -> None:
        self.observation_bounds = [0, -1, 0, -1, 0] * slots, [1] * 5 * slots
        self.action_bounds = [-1.5] * slots, [1.5] * slots
        self._slots, self._share, self._inflows = slots, share, inflows
        self._seconds, self._action_seconds, self._is_shaped = seconds, action_seconds, is_shaped

    def plan(self, row: int, seed: int, case: Case) -> Demand:
        rng = np.random.default_rng(seed)
        highway, ramp = (_arrivals(rng, inflow, self._seconds) for inflow in self._inflows)
        automated = _every_so_often(rng, self._share, len(highway))
        order = np.argsort(due := np.concatenate([highway, ramp]), kind="stable")
        return Demand(
            seed,
            due[order],
            (order >= len(highway)).astype(np.int64),
            np.pad(automated, (0, len(ramp)))[order],
            _top_speeds(rng, at.SPEED_LIMIT, len(due)),
        )

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        used, is_filled = filled_places(traffic)
        fleet = traffic.automated[:, at.HIGHWAY, used] & is_filled[:, at.HIGHWAY]
        rank = np.cumsum(fleet, axis=1)
        row, place = np.nonzero(fleet & (rank <= self._slots))
        x, v = traffic.position[:, at.HIGHWAY], traffic.speed[:, at.HIGHWAY]
        behind = np.minimum(place + 1, at.MERGE_PLACES - 1)
        is_led, is_followed = place > 0, place + 1 < traffic.count[row, at.HIGHWAY]
        own_x, own_v, top, far = x[row, place], v[row, place], at.SPEED_LIMIT, at.MERGE_END
        values = [
            own_v / top,
            (np.where(is_led, v[row, place - 1], top) - own_v) / top,
            np.where(is_led, x[row, place - 1] - own_x - LENGTH, far) / far,
            (own_v - np.where(is_followed, v[row, behind], 0)) / top,
            np.where(is_followed, own_x - x[row, behind] - LENGTH, far) / far,
        ]
        observations = np.zeros((len(x), self._slots, 5))
        observations[row, rank[row, place] - 1] = np.stack(values, axis=1)
        return observations.reshape(len(x), -1)

    def reward(self, traffic: RoadTraffic, gained: Floats, controls: Floats) -> Floats:
        used, is_filled = filled_places(traffic)
        speeds = traffic.speed[..., used]
        if self._is_shaped:
            total = (speeds * is_filled)[:, at.HIGHWAY].sum(axis=1)
            pace = total / np.maximum(traffic.count[:, at.HIGHWAY], 1) / TARGET_SPEED
            events = self.MERGE_BONUS * gained[:, roads.MERGED]
            events -= self.ENTRY_COST * gained[:, roads.ENTRY_SECONDS]
            return np.asarray(pace + events / self._action_seconds)
        misses = ((speeds - TARGET_SPEED) ** 2 * is_filled).sum(axis=(1, 2))
        seen = Merge.observe(self, traffic, gained).reshape(len(speeds), -1, 5)
        speed, gap = seen[..., 0] * at.SPEED_LIMIT, np.maximum(seen[..., 2], 0) * at.MERGE_END
        short = np.maximum(speed - gap, 0) / np.maximum(speed, 1e-9)
        reward = closeness(misses, traffic.count.sum(axis=1)) - 0.1 * short.sum(axis=1)
        return np.asarray(np.maximum(reward, 0))


class Bottleneck(Problem):
    """Four lanes become two, then one. Nobody changes lanes.

    Observation: for each of 35 lane segments, the humans and the automated vehicles in it / 20 and
    the mean speed of each kind / 50; then the outflow during the last step / 2,000 an hour.
    Action: a speed limit for automated vehicles in each of 20 lane segments, from 1 to 23 m/s.
    Reward: that outflow. With `is_shaped`, less a cost on each vehicle that crawls towards the last
    merge, since a queue there lowers its capacity.
    """

    QUEUE_COST, CRAWL = 0.025, 5.0

    def __init__(
        self, share: float, inflow: float, seconds: float, action_seconds: float, is_shaped: bool
    ) -> None:
        self._share, self._inflow, self._seconds = share, inflow, seconds
        self._action_seconds, self._is_shaped = action_seconds, is_shaped
        self._cuts = np.ones(len(at.BOTTLENECK_LANES), int)
        self._cuts[at.CONTROLLED_LANES] = 3
        self._lengths = np.array([at.BOTTLENECK[stretch][0] for stretch, _ in at.BOTTLENECK_LANES])
        values, limits = 4 * self._cuts.sum(), 2 * len(self._cuts[at.CONTROLLED_LANES])
        self.observation_bounds = [0] * (values + 1), [1] * values + [4]
        self.action_bounds = [1] * limits, [at.BOTTLENECK_SPEED_LIMIT] * limits

    def plan(self, row: int, seed: int, case: Case) -> Demand:
        rng = np.random.default_rng(seed)
        count = len(due := _arrivals(rng, self._inflow, self._seconds))
        return Demand(
            seed,
            due,
            rng.integers(at.BOTTLENECK[0][1], size=count),
            _every_so_often(rng, self._share, count),
            _top_speeds(rng, at.BOTTLENECK_SPEED_LIMIT, count),
        )

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        counts, sums = (x.reshape(len(gained), -1) for x in self._census(traffic))
        return np.column_stack([counts / 20, sums / np.maximum(counts, 1) / 50, self._flow(gained)])

    def reward(self, traffic: RoadTraffic, gained: Floats, controls: Floats) -> Floats:
        used, is_filled = filled_places(traffic)
        last_two = np.s_[:, -3:-1, used]
        is_near = traffic.position[last_two] > at.BOTTLENECK[-2][0] / 2
        queue = (is_filled[last_two] & is_near & (traffic.speed[last_two] < self.CRAWL)).sum((1, 2))
        return np.asarray(self._flow(gained) - self._is_shaped * self.QUEUE_COST * queue)

    def _census(self, traffic: RoadTraffic) -> list[Floats]:
        """The vehicles and the sum of their speeds, by `[copy, is automated, lane segment]`."""
        copies, segments = len(traffic.count), self._cuts.sum()
        found = row, lane, _ = np.nonzero(filled_places(traffic)[1])
        cuts = self._cuts[lane]
        within = np.minimum(traffic.position[found] / self._lengths[lane] * cuts, cuts - 1)
        segment = (np.cumsum(self._cuts) - self._cuts)[lane] + within.astype(int)
        cell = (2 * row + traffic.automated[found]) * segments + segment
        return [
            np.bincount(cell, weights, 2 * copies * segments).reshape(copies, 2, -1).astype(float)
            for weights in (None, traffic.speed[found])
        ]

    def _flow(self, gained: Floats) -> Floats:
        return gained[:, roads.ARRIVED] / self._action_seconds * 3600 / 2000


class Meter(Bottleneck):
    """The bottleneck, cut down to what can be learnt from a few dozen episodes.

    Observation: for each third of the two-lane stretch, its vehicles / 40 and their speed / 23.
    Action: from -1 to 1, for a limit from 1 to 23 m/s on the first half of that stretch. The scale
    is logarithmic, as only the lowest limits hold any traffic back.
    """

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self._limits = len(self.action_bounds[0])
        self.observation_bounds, self.action_bounds = ([0] * 6, [2] * 6), ([-1], [1])

    def controls(self, actions: Floats) -> Floats:
        limits = np.full((len(actions), self._limits), at.BOTTLENECK_SPEED_LIMIT)
        limits[:, -4::2] **= (actions + 1) / 2
        return limits

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        counts, sums = (x[..., -7:-1].reshape(-1, 4, 3).sum(axis=1) for x in self._census(traffic))
        return np.hstack([counts / 40, sums / np.maximum(counts, 1) / at.BOTTLENECK_SPEED_LIMIT])
