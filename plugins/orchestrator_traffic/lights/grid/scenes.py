"""The scenes of `env=grid` and `env=grid_cav`, on any simulator."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from orchestrator import Agents
from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.lights.control.readings import HIGHEST
from orchestrator_traffic.lights.grid import views
from orchestrator_traffic.lights.grid.accounts import TOTALS, admit, empty_accounts, tally
from orchestrator_traffic.lights.grid.fleet import Fleet
from orchestrator_traffic.lights.scenes import LightScenes
from orchestrator_traffic.lights.task import LightsTask
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.grid_layout import Streets, empty_traffic
from orchestrator_traffic.simulation.signals import Timings
from orchestrator_traffic.simulation.simulator import GridEngine


class GridSettings(NamedTuple):
    """See `GridTask` and `GridCavTask`."""

    seconds: int
    inflow: float
    slots: int
    connected_share: float
    fuel_weight: float
    neighbour_weight: float


class GridScenes(Resumable, LightScenes):
    """A grid of lights, with vehicles that reach each entry at random.

    Observation: see `views` for lights and `fleet` for connected vehicles.
    Action: hold (0) or switch (1); for a vehicle, an acceleration, which the safe speed caps.
    Reward: minus the seconds lost and the fuel wasted, on a light's approaches, or by a vehicle
    and its followers.
    End: cut after the task's seconds. A vehicle leaves at its corridor's end.
    """

    saved: ClassVar = {
        "signals": "signals",
        "traffic": "traffic",
        "books": "_accounts",
        "road": "_engine",
        "rng": "_rng",
        "fleet": "_fleet",
    }

    def __init__(
        self,
        task: LightsTask,
        copies: int,
        streets: Streets,
        engine: GridEngine,
        settings: GridSettings,
    ) -> None:
        lights, self._seconds = streets.size**2, settings.seconds
        limits = (task.min_green_seconds, task.max_green_seconds, task.yellow_seconds)
        timings = Timings(np.full(lights, 2), *(np.full((lights, 2), float(x)) for x in limits))
        state = Box(0, HIGHEST, (views.STATE_SIZE,)) if task.needs_state else None
        super().__init__(task, copies, timings, views.LIGHT_SIZE, state)
        self._streets, self._engine = streets, engine
        self._settings, self._rate = settings, settings.inflow / 3600
        # Room for eight standard deviations more vehicles than expected. The last place holds a
        # vehicle that is never due, which ends the kernels' loops.
        expected = self._rate * self._seconds
        capacity = min(self._seconds, math.ceil(expected + 8 * math.sqrt(expected) + 8)) + 1
        self.traffic = empty_traffic(copies, len(streets.lights), capacity)
        self._accounts = empty_accounts(self.traffic, lights)
        self._fleet = Fleet(streets, copies, settings.slots) if settings.slots else None
        if self._fleet:
            self.groups["cav"] = self._fleet.group
        self._shares = _reward_shares(streets, settings.neighbour_weight)

    def _restart(self, scenes: Ints, seeds: Sequence[int]) -> Mapping[str, Agents]:
        traffic, accounts = self.traffic, self._accounts
        for scene, seed in zip(scenes, seeds, strict=True):
            rng, shape = np.random.default_rng(seed), traffic.due.shape[1:]
            # Drawn vehicle by vehicle, so that a longer episode begins as a shorter one does.
            draws = rng.random((shape[1], shape[0], 2)).T
            with np.errstate(divide="ignore"):
                gaps = (
                    np.floor(np.log1p(-draws[0]) / np.log1p(-self._rate)) if self._rate else np.inf
                )
            traffic.due[scene] = np.minimum(np.cumsum(gaps + np.ones(shape), 1) - 1, self._seconds)
            traffic.connected[scene] = draws[1] < self._settings.connected_share
        traffic.due[scenes, :, -1] = self._seconds
        for counter in (
            traffic.left,
            traffic.entered,
            traffic.clock,
            accounts.due,
            accounts.totals,
        ):
            counter[scenes] = 0
        traffic.running[scenes] = True
        self._engine.restart(traffic, scenes, seeds)
        groups = {"tl": self._lights(np.zeros(accounts.by_light.shape))}
        if self._fleet:
            self._fleet.restart(scenes)
            nothing = np.zeros((self.num_envs, self._fleet.group.slots))
            groups["cav"] = self._fleet.agents(traffic, self.signals, nothing)
        return groups

    def step(self, actions: Mapping[str, Any]) -> tuple[Mapping[str, Agents], Any, dict[str, Any]]:
        traffic, accounts, signals = self.traffic, self._accounts, self.signals
        signals.switch(np.asarray(actions["tl"]), self._decision_seconds)
        if self._fleet:
            self._fleet.steer(traffic, actions["cav"])
        accounts.by_light[:] = 0.0
        for _ in range(self._decision_seconds):
            admit(traffic)
            self._engine.advance(traffic, signals)
            tally(traffic, self._streets, accounts, self._settings.fuel_weight, self._seconds)
            signals.age += 1.0
        groups = {"tl": self._lights(-accounts.by_light @ self._shares)}
        if self._fleet:
            groups["cav"] = self._fleet.agents(
                traffic, signals, self._fleet.settle(traffic, accounts.by_vehicle)
            )
        ended = ~traffic.running
        if not ended.any():
            return groups, ended, {}
        if self._recordings is not None and (recording := self._engine.recording()):
            self._recordings.append(recording)
        return groups, ended, self._totals()

    def close(self) -> None:
        self._engine.close()

    def _lights(self, rewards: Floats) -> Agents:
        traffic, streets, signals = self.traffic, self._streets, self.signals
        present, state = np.ones(signals.phase.shape, np.bool_), None
        if self._is_conventional:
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
        return {
            "failed": self.traffic.clock < self._seconds,
            "seconds": np.full(self.num_envs, self._seconds),
            "arrived": self.traffic.left.sum(1),
            **dict(zip(TOTALS, self._accounts.totals.T.copy(), strict=True)),
            **self._engine.totals(),
        }


def _reward_shares(streets: Streets, neighbour_weight: float) -> Floats:
    """`[from, to]`: each light's cost, shared with its neighbours so that the sum is kept."""
    shares = np.eye(len(streets.neighbours))
    light, side = np.nonzero(streets.neighbours >= 0)
    shares[light, streets.neighbours[light, side]] = neighbour_weight
    return np.asarray(shares / shares.sum(1, keepdims=True))
