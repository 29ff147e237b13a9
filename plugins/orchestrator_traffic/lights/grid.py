"""The scenes of `env=grid` and `env=grid_cav`, above either simulator."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from gymnasium.spaces import Box

from orchestrator import Agents
from orchestrator_traffic.lights import accounts, views
from orchestrator_traffic.lights.fleet import Fleet
from orchestrator_traffic.lights.layout import Floats, Streets, Traffic, Whole, empty_traffic
from orchestrator_traffic.lights.readings import HIGHEST
from orchestrator_traffic.lights.scenes import LightScenes
from orchestrator_traffic.lights.signals import Signals, Timings

if TYPE_CHECKING:
    from orchestrator_traffic.lights.task import GridTask
    from orchestrator_traffic.recording import Recording


class Road(Protocol):
    """A simulator of the grid. It stops a scene's `running` if it fails."""

    def restart(self, traffic: Traffic, scenes: Whole, seeds: Sequence[int]) -> None: ...

    def advance(self, traffic: Traffic, signals: Signals) -> None:
        """Move the vehicles by one second."""

    def totals(self) -> dict[str, Floats]:
        """By scene: `collisions`, and `fuel_g` and `co2_g` if it knows them."""

    def recording(self) -> Recording | None: ...

    def close(self) -> None: ...


class GridScenes(LightScenes):
    """A grid of lights, with vehicles that reach each entry at random.

    Observation: see `views` for lights and `fleet` for connected vehicles.
    Action: hold (0) or switch (1); for a vehicle, an acceleration, which the safe speed caps.
    Reward: minus the seconds lost and the fuel wasted, on a light's approaches, or by a vehicle
    and its followers.
    End: cut after the task's seconds. A vehicle leaves at its corridor's end.
    """

    def __init__(self, task: GridTask, copies: int, streets: Streets, road: Road) -> None:
        lights, self._seconds = task.size**2, task.episode_seconds(task.seconds)
        limits = (task.min_green_seconds, task.max_green_seconds, task.yellow_seconds)
        timings = Timings(np.full(lights, 2), *(np.full((lights, 2), float(x)) for x in limits))
        slots, self._share = task.fleet()
        state = Box(0, HIGHEST, (views.STATE_SIZE,)) if task.needs_state else None
        super().__init__(task, copies, timings, views.LIGHT_SIZE, state)
        self._streets, self._road = streets, road
        self._rate, self._fuel_weight = task.inflow / 3600, task.fuel_weight
        # No draw comes near this many vehicles. The last place holds one that is never due.
        expected = self._rate * self._seconds
        capacity = min(self._seconds, math.ceil(expected + 8 * math.sqrt(expected) + 8)) + 1
        self.traffic = empty_traffic(copies, len(streets.lights), capacity)
        self._books = accounts.empty_books(self.traffic, lights)
        self._fleet = Fleet(self.traffic, streets, slots) if slots else None
        if self._fleet:
            self.groups["cav"] = self._fleet.group
        self._shares = _reward_shares(streets, task.neighbour_weight)

    def _restart(self, scenes: Whole, seeds: Sequence[int]) -> Mapping[str, Agents]:
        traffic, books = self.traffic, self._books
        for scene, seed in zip(scenes, seeds, strict=True):
            rng, shape = np.random.default_rng(seed), traffic.due.shape[1:]
            # Number by number, so that a longer episode begins as the shorter one does.
            draws = rng.random((shape[1], shape[0], 2)).T
            with np.errstate(divide="ignore"):
                gaps = (
                    np.floor(np.log1p(-draws[0]) / np.log1p(-self._rate)) if self._rate else np.inf
                )
            traffic.due[scene] = np.minimum(np.cumsum(gaps + np.ones(shape), 1) - 1, self._seconds)
            traffic.connected[scene] = draws[1] < self._share
        traffic.due[scenes, :, -1] = self._seconds
        for counter in (traffic.left, traffic.entered, traffic.clock, books.due, books.totals):
            counter[scenes] = 0
        traffic.running[scenes] = True
        self._road.restart(traffic, scenes, seeds)
        groups = {"tl": self._lights(np.zeros(books.by_light.shape))}
        if self._fleet:
            self._fleet.restart(scenes)
            nothing = np.zeros((self.num_envs, self._fleet.group.slots))
            groups["cav"] = self._fleet.agents(self.signals, nothing)
        return groups

    def step(self, actions: Mapping[str, Any]) -> tuple[Mapping[str, Agents], Any, dict[str, Any]]:
        traffic, books, signals = self.traffic, self._books, self.signals
        signals.switch(np.asarray(actions["tl"]), self._decision_seconds)
        if self._fleet:
            self._fleet.steer(actions["cav"])
        books.by_light[:] = 0.0
        for _ in range(self._decision_seconds):
            accounts.admit(traffic)
            self._road.advance(traffic, signals)
            accounts.tally(traffic, self._streets, books, self._fuel_weight, self._seconds)
            signals.age += 1.0
        groups = {"tl": self._lights(-books.by_light @ self._shares)}
        if self._fleet:
            groups["cav"] = self._fleet.agents(signals, self._fleet.settle(books.by_vehicle))
        ended = ~traffic.running
        if not ended.any():
            return groups, ended, {}
        if self._tape is not None and (recording := self._road.recording()):
            self._tape.append(recording)
        return groups, ended, self._totals()

    def close(self) -> None:
        self._road.close()

    def _lights(self, rewards: Floats) -> Agents:
        traffic, streets, signals = self.traffic, self._streets, self.signals
        present, state = np.ones(signals.phase.shape, np.bool_), None
        if self._conventional:
            readings = self._blank_readings(traffic.clock)
            views.read_detectors(traffic, streets, signals.phase, readings)
            return Agents(present, readings, rewards)
        seen = np.zeros((*present.shape, views.LIGHT_SIZE), np.float32)
        shortest = float(signals.timings.shortest[0, 0])
        views.see_lights(traffic, streets, signals.phase, signals.age, shortest, seen)
        if self.groups["tl"].state_space is not None:
            state = np.zeros((*present.shape, views.STATE_SIZE), np.float32)
            views.see_other_lights(streets, signals.phase, seen, state)
        return Agents(present, seen, rewards, state=state)

    def _totals(self) -> dict[str, Any]:
        traffic, totals = self.traffic, self._books.totals.T.copy()
        return {
            "failed": traffic.clock < self._seconds,
            "seconds": np.full(self.num_envs, self._seconds),
            "vehicles": totals[accounts.DUE],
            "arrived": traffic.left.sum(1),
            "lost_s": totals[accounts.LOST_S],
            "trips_s": totals[accounts.TRIPS_S],
            "driven_s": totals[accounts.DRIVEN_S],
            "metres": totals[accounts.METRES],
            "fuel_estimate_g": totals[accounts.FUEL_G],
            **self._road.totals(),
        }


def _reward_shares(streets: Streets, neighbour_weight: float) -> Floats:
    """`[from, to]`: each light's cost, shared with its neighbours so that the sum is kept."""
    shares = np.eye(len(streets.neighbours))
    light, side = np.nonzero(streets.neighbours >= 0)
    shares[light, streets.neighbours[light, side]] = neighbour_weight
    return np.asarray(shares / shares.sum(1, keepdims=True))
