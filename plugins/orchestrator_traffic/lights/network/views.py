"""What the lights of a user's network see. No view has lanes, so a policy fits any junction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_traffic.lights.control import readings
from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.features import FEATURES
from orchestrator_traffic.lights.control.movements import describe
from orchestrator_traffic.lights.control.programs import RANKS
from orchestrator_traffic.lights.control.readings import FAR_S, HIGHEST
from orchestrator_traffic.lights.control.scores import Layout, note_stuck
from orchestrator_traffic.lights.network.city import City
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.lights.network.signals import NetworkSignals
from orchestrator_traffic.simulation.arrays import Floats

_KNOTS_M = np.array([0.0, 20.0, 50.0, 100.0, 300.0])
_STREAMS = 3


def stickiness(decision_seconds: float) -> float:
    """The rule's factor on the green that is on. Long decisions hold a green by themselves."""
    return float(np.interp(decision_seconds, (2, 10), (3.0, 1.3)))


class Views:
    """Call `note` with each scene's sightings after each step."""

    def __init__(self, task: NetworkSettings, city: City, signals: NetworkSignals) -> None:
        self._task, self.signals = task, signals
        counts = signals.timings.counts
        links = max(len(greens[0].phase.state) for greens in city.lights.values())
        ranks = np.zeros((len(counts), counts.max(), links), np.int64)
        entries = np.tile(np.arange(links), (len(counts), 1))
        self._planned = np.zeros(ranks.shape[:2])
        for light, (name, greens) in enumerate(city.lights.items()):
            lanes = city.survey.junctions[name].entries
            entries[light, : len(lanes)] = [lanes.index(lane) for lane in lanes]
            for index, (phase, _) in enumerate(greens):
                ranks[light, index, : len(phase.state)] = [RANKS.get(x, 0) for x in phase.state]
                self._planned[light, index] = phase.seconds
        self.layout, self._lights = Layout(counts, ranks, entries), np.arange(len(counts))
        self.stuck = np.zeros((*signals.phase.shape, links, counts.max()))
        self.crossing = np.zeros((*signals.phase.shape, counts.max()))
        """For each green, the vehicles that it has let in and that still crawl across."""
        self.sightings = [np.zeros((0, column.COLUMNS))] * len(signals.phase)
        self._stickiness = stickiness(task.decision_seconds)
        self.size = signals.actions * FEATURES
        if task.shown == "streams":
            self.size = _STREAMS * len(_KNOTS_M) * 2 + 6

    def note(
        self, scene: int, sightings: Floats, crawling: Sequence[tuple[int, int]], seconds: float
    ) -> None:
        self.sightings[scene] = sightings
        phase, age = self.signals.phase[scene], self.signals.age[scene]
        note_stuck(sightings, self.layout, phase, age, float(seconds), self.stuck[scene])
        self.crossing[scene] = 0.0
        for light, link in crawling:
            green = phase[light]
            self.crossing[scene, light, green] += (
                self.layout.ranks[light, green, link] == RANKS["G"]
            )

    def observations(self) -> NDArray[Any]:
        """`[scene, light, size]`."""
        signals, free = self.signals, self.signals.free
        if self._task.shown == "streams":
            return np.array([self._streams(scene) for scene in range(len(free))], np.float32)
        seen = np.zeros((*free.shape, signals.actions, FEATURES), np.float32)
        settings = float(self._task.view_metres), signals.is_cyclic
        for scene, rows in enumerate(self.sightings):
            own = signals.phase[scene], signals.age[scene], free[scene], signals.red_for[scene]
            lights = *own, signals.changes
            hindered = self.stuck[scene], self.crossing[scene]
            describe(
                rows,
                self.layout,
                *hindered,
                lights,
                self.favour(scene, self._stickiness),
                *settings,
                seen[scene],
            )
        return seen.reshape(*free.shape, -1)

    def favour(self, scene: int, factor: float) -> Floats:
        """`[light, green]`: this factor for the green that is on, and 1 for the others."""
        is_on = np.arange(self.crossing.shape[2]) == self.signals.phase[scene, :, None]
        return np.where(is_on, float(factor), 1.0)

    def readings(self, scene: int) -> Floats:
        """`[light, column]` of `readings`, without the clock and the pressures."""
        rows, phase = self.sightings[scene], self.signals.phase[scene]
        light, link = rows[:, [column.LIGHT, column.LINK]].T.astype(np.int64)
        ranks = self.layout.ranks[light, :, link]
        # A turn that must yield calls for its own phase, and does not prolong this one.
        calls = ranks[np.arange(len(light)), phase[light]] < ranks.max(1, initial=0)
        seconds = rows[:, column.DISTANCE] / np.maximum(rows[:, column.LIMIT], 0.1)
        read = np.zeros((len(phase), readings.READINGS))
        read[:, readings.PHASE], read[:, readings.AGE] = phase, self.signals.age[scene]
        read[:, readings.PLANNED] = self._planned[self._lights, phase]
        read[:, [readings.GREEN_GAP, readings.RED_GAP]] = FAR_S
        np.minimum.at(read, (light, np.where(calls, readings.RED_GAP, readings.GREEN_GAP)), seconds)
        return read

    def _streams(self, scene: int) -> Floats:
        """Moving and slow vehicles by distance: those that this green serves, those that the next
        one serves, and the rest. Then the light's own state."""
        rows, (counts, ranks, _), signals = self.sightings[scene], self.layout, self.signals
        phase, age = signals.phase[scene], signals.age[scene]
        light, link = rows[:, [column.LIGHT, column.LINK]].T.astype(np.int64)
        now = ranks[light, phase[light], link]
        then = ranks[light, (phase[light] + 1) % counts[light], link]
        stream = np.where(then > now, 1, np.where(now > 0, 0, 2))
        place = np.interp(rows[:, column.DISTANCE], _KNOTS_M, np.arange(len(_KNOTS_M)))
        nearness = np.maximum(0.0, 1 - abs(place[:, None] - np.arange(len(_KNOTS_M))))
        moving = np.clip(rows[:, column.SPEED] / np.maximum(rows[:, column.LIMIT], 0.1), 0.0, 1.0)
        near = np.zeros((len(phase), _STREAMS, len(_KNOTS_M), 2))
        np.add.at(near, (light, stream), nearness[..., None] * np.c_[moving, 1 - moving][:, None])
        flat = near.reshape(len(phase), -1)
        own = np.c_[
            age / 20 + 0.25,
            age < 0,
            signals.free[scene],
            counts / 4,
            signals.timings.change[self._lights, phase] / 5,
            self._planned[self._lights, phase] / 30,
        ]
        return np.asarray(np.c_[flat * HIGHEST / (flat + HIGHEST), np.clip(own, 0, HIGHEST)])
