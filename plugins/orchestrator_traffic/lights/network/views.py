"""What the lights of a user's network see.

A light does not see lanes. It sees the vehicles that this phase serves, those that the next one
serves, and the rest. So one policy fits junctions of any shape.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator_traffic.lights.control.programs import RANKS, Green
from orchestrator_traffic.lights.control.readings import FAR_S, HALTING_SPEED, HIGHEST
from orchestrator_traffic.lights.network.messages import RANGE_M, Junction, Report
from orchestrator_traffic.simulation.arrays import Floats, Ints

_KNOTS_M = np.array([0.0, 20.0, 50.0, 100.0, RANGE_M])
_STREAMS = 3
SIZE = _STREAMS * len(_KNOTS_M) * 2 + 6


class Junctions:
    def __init__(
        self, lights: Mapping[str, Sequence[Green]], junctions: Mapping[str, Junction]
    ) -> None:
        self._counts = np.array([len(greens) for greens in lights.values()])
        links = max(len(green.phase.state) for greens in lights.values() for green in greens)
        self._ranks = np.zeros((len(lights), self._counts.max(), links), np.int64)
        self._planned, self._change = np.zeros((2, *self._ranks.shape[:2]))
        exits = set()
        for light, (name, greens) in enumerate(lights.items()):
            for index, (phase, change) in enumerate(greens):
                ranks = [RANKS.get(letter, 0) for letter in phase.state]
                self._ranks[light, index, : len(ranks)] = ranks
                self._planned[light, index] = phase.seconds
                self._change[light, index] = sum(step.seconds for step in change)
                served = zip(ranks, junctions[name].exits, strict=False)
                exits |= {(light, index, lane) for rank, lanes in served if rank for lane in lanes}
        rows = sorted(exits)
        self.exit_lanes = [lane for _, _, lane in rows]
        self._exit_of = tuple(np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T)
        self._lights = np.arange(len(lights))

    def see(self, report: Report, phase: Ints, age: Floats, free: Any) -> Floats:
        """`[light, SIZE]`: moving and slow vehicles by stream and distance, then the light."""
        light, link = report.vehicles[:, :2].T.astype(np.int64)
        distance, speed, limit = report.vehicles[:, 2:].T
        now = self._ranks[light, phase[light], link]
        then = self._ranks[light, (phase[light] + 1) % self._counts[light], link]
        stream = np.where(then > now, 1, np.where(now > 0, 0, 2))
        place = np.interp(distance, _KNOTS_M, np.arange(len(_KNOTS_M)))
        nearness = np.maximum(0.0, 1 - abs(place[:, None] - np.arange(len(_KNOTS_M))))
        moving = np.clip(speed / np.maximum(limit, 0.1), 0.0, 1.0)
        counts = np.zeros((len(phase), _STREAMS, len(_KNOTS_M), 2))
        np.add.at(counts, (light, stream), nearness[..., None] * np.c_[moving, 1 - moving][:, None])
        flat = counts.reshape(len(phase), -1)
        own = np.c_[
            age / 20 + 0.25,
            age < 0,
            free,
            self._counts / 4,
            self._change[self._lights, phase] / 5,
            self._planned[self._lights, phase] / 30,
        ]
        return np.asarray(np.c_[flat * HIGHEST / (flat + HIGHEST), np.clip(own, 0, HIGHEST)])

    def read(self, report: Report, phase: Ints) -> Floats:
        """`[light, column]` of `readings`, from `PLANNED` on."""
        light, link = report.vehicles[:, :2].T.astype(np.int64)
        distance, speed, limit = report.vehicles[:, 2:].T
        ranks = self._ranks[light, :, link]
        now = ranks[np.arange(len(light)), phase[light]]
        # A turn that must yield calls for its own phase, and does not prolong this one.
        calls = now < ranks.max(1, initial=0)
        gaps = np.full((len(phase), 2), FAR_S)
        np.minimum.at(gaps, (light, calls.astype(np.int64)), distance / np.maximum(limit, 0.1))

        pressure = np.zeros((*self._ranks.shape[:2], 2))
        weights = np.c_[np.ones(len(light)), speed < HALTING_SPEED]
        np.add.at(pressure, light, (ranks > 0)[..., None] * weights[:, None])
        np.subtract.at(pressure, self._exit_of, report.lanes)
        green = pressure[self._lights, phase]
        phases = np.arange(pressure.shape[1])
        pressure[(phases == phase[:, None]) | (phases >= self._counts[:, None])] = -np.inf
        red = pressure.max(1)
        planned = self._planned[self._lights, phase]
        return np.asarray(np.c_[planned, gaps, green[:, 0], red[:, 0], green[:, 1], red[:, 1]])
