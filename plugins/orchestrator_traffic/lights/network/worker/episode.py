"""Plays an episode, and shows the states that the lights are told to."""

import heapq
import math
import os
from collections.abc import Sequence
from pathlib import Path

import libsumo
import numpy as np
from libsumo import simulation, trafficlight, vehicle

from orchestrator_traffic.lights.control.sightings import COLUMNS
from orchestrator_traffic.lights.network.messages import Control, Count, Drawing, Report, Survey
from orchestrator_traffic.lights.network.worker import survey
from orchestrator_traffic.lights.network.worker.accounts import Accounts, trip_options
from orchestrator_traffic.lights.network.worker.counting import Counter
from orchestrator_traffic.lights.network.worker.sensors import Sensors
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.worker.camera import Camera
from orchestrator_traffic.sumo.worker.running import load

_TICK = 1e-6


class NetworkWorker:
    def survey(self, arguments: Sequence[str]) -> Survey:
        # All routes at once, so that a fault late in their file shows now.
        load([*arguments, "--route-steps=0"], 0, warns=True)
        return survey.survey()

    def drawing(self, arguments: Sequence[str]) -> Drawing:
        load(arguments, 0)
        return survey.drawing()

    def has_traffic(self, seconds: int) -> bool:
        """After `survey`: whether any vehicle sets off within this time."""
        end = simulation.getTime() + seconds
        while simulation.getTime() < end and simulation.getMinExpectedNumber():
            simulation.step()
            if vehicle.getIDCount():
                return True
        return False

    def start(self, seed: int, control: Control) -> Report:
        self._trips = Path(control.folder, f"trips-{os.getpid()}.xml")
        kept = f"--keep-after-arrival={control.decision_seconds + 2}"  # to ask what they lost
        load([*control.arguments, *trip_options(self._trips), kept], seed, warns=True)
        self._control, self._begin, self._clock = control, simulation.getTime(), 0.0
        self._lights = list(control.lights.items())
        self._due: list[tuple[float, str, str]] = []
        """A heap of the states that are to be shown: the time, the light and the state."""
        self._accounts = Accounts(len(control.lights), control.is_scaled)
        self._sensors = control.sight and Sensors(list(control.lights), control.sight)
        self._camera = Camera(1.0, survey.corridor(control.lights)) if control.is_recorded else None
        self._counter = Counter(list(control.lights)) if control.is_counted else None
        self._watchers: list[Camera | Counter] = [x for x in (self._camera, self._counter) if x]
        self._next_frame = self._begin if self._watchers else math.inf
        return self._report()

    def step(self, changes: Sequence[tuple[int, int, int, float]], until: float) -> Report:
        """Each change is a light, the green that it leaves, its new green and the age of that."""
        # The ages are by the episode's clock, which SUMO's steps may overshoot.
        began, self._clock, end = self._begin + self._clock, until, self._begin + until
        for light, origin, green, age in changes:
            name, (states, between) = self._lights[light]
            heapq.heappush(self._due, (time := began - age, name, states[green]))
            for state, seconds, _ in reversed(between[origin, green] if age < 0 else ()):
                heapq.heappush(self._due, (time := time - seconds, name, state))
        while (now := simulation.getTime()) < end - _TICK:
            while self._due and self._due[0][0] <= now + _TICK:
                trafficlight.setRedYellowGreenState(*heapq.heappop(self._due)[1:])
            is_frame = now >= self._next_frame - _TICK
            stop = min(end, self._next_frame, self._due[0][0] if self._due else end)
            self._advance(0.0 if is_frame else stop)
            if is_frame:
                self._next_frame += 1
                for watcher in self._watchers:
                    watcher.capture()
        report = self._report()
        return report._replace(totals=self._finish()) if until == self._control.seconds else report

    def recording(self) -> Recording | None:
        """The recording of the episode that has ended."""
        return self._recording

    def count(self) -> Count | None:
        return self._counter.count() if self._counter else None

    def _advance(self, time: float) -> None:
        """Simulate up to this time, or for one step if it is 0."""
        simulation.step(time)
        self._accounts.follow()

    def _report(self) -> Report:
        names = vehicle.getIDList()
        if not self._sensors:
            return Report(np.zeros((0, COLUMNS)), self._accounts.settle(names, {}))
        sightings, heading_for = self._sensors.read(names)
        return Report(
            sightings, self._accounts.settle(names, heading_for), self._sensors.crawling()
        )

    def _finish(self) -> dict[str, float]:
        self._recording = self._camera.recording() if self._camera else None
        self._accounts.close()
        libsumo.close()  # This writes the trips that have not ended.
        totals = self._accounts.totals(self._trips)
        self._trips.unlink()
        return totals
