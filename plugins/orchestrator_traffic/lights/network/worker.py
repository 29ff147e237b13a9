"""A user's network in libsumo. Only a SUMO worker imports this module."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from libsumo import lane, simulation, trafficlight, vehicle

from orchestrator_traffic.lights.control.programs import state_at
from orchestrator_traffic.lights.network.messages import RANGE_M, TOTALS, Control, Report, Survey
from orchestrator_traffic.lights.network.survey import survey
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.worker.camera import Camera
from orchestrator_traffic.sumo.worker.running import Collisions, Emissions, load


@dataclass
class NetworkWorker:
    arguments: Sequence[str]
    is_recorded: bool

    def survey(self) -> Survey:
        # All routes at once, so that a fault late in their file shows now.
        load([*self.arguments, "--route-steps=0"], 0, warns=True)
        return survey()

    def has_traffic(self, seconds: int) -> bool:
        """After `survey`: whether any vehicle sets off within this time."""
        end = simulation.getTime() + seconds
        while simulation.getTime() < end and simulation.getMinExpectedNumber():
            simulation.step()
            if vehicle.getIDCount():
                return True
        return False

    def start(self, seed: int, control: Control) -> Report:
        load([*self.arguments, *control.options], seed, warns=True)
        self._control, self._begin, self._clock = control, simulation.getTime(), 0.0
        self._takes_any_route = simulation.getOption("ignore-route-errors") != "false"
        self._expected = set(vehicle.getLoadedIDList())
        """The vehicles that SUMO has read, and that have not been on the road yet."""
        self._numbers = {name: number for number, name in enumerate(control.lights)}
        self._totals = dict.fromkeys(TOTALS, 0.0)
        self._emissions, self._waiting = Emissions(), 0
        self._due: dict[str, float] = {}
        self._lost: dict[str, float] = {}
        self._heading_for: dict[str, int] = {}
        self._collisions = Collisions()
        self._camera = Camera(1.0, self._corridor()) if self.is_recorded else None
        return self._report([0.0] * (len(self._numbers) + 1))

    def step(self, phases: Sequence[int], ages: Sequence[float], until: float) -> Report:
        # The ages are by the episode's clock, which SUMO's steps may overshoot.
        began, self._clock = self._begin + self._clock, until
        lost = [0.0] * (len(phases) + 1)
        lights = {} if self._control.runs_own_programs else self._control.lights
        while (now := simulation.getTime()) < self._begin + until - 1e-6:
            for (name, greens), phase, age in zip(lights.items(), phases, ages, strict=False):
                state = state_at(greens, phase, age + now - began)
                if now == self._begin or trafficlight.getRedYellowGreenState(name) != state:
                    trafficlight.setRedYellowGreenState(name, state)
            simulation.step()
            self._count(now, lost)
            if self._camera and (now - self._begin + 1e-6) % 1 < simulation.getDeltaT():
                self._camera.capture()
        self._totals["lost_s"] += sum(lost)
        if until == self._control.seconds:
            self._totals["dropped"] += len(self._expected.difference(vehicle.getLoadedIDList()))
        return self._report(lost)

    def recording(self) -> Recording:
        assert self._camera
        return self._camera.recording()

    def _count(self, now: float, lost: list[float]) -> None:
        totals, step, names = self._totals, simulation.getDeltaT(), vehicle.getIDList()
        if loaded := set(simulation.getLoadedIDList()):
            if self._control.is_scaled:
                loaded.intersection_update(vehicle.getLoadedIDList())
            self._expected |= loaded
        for name in simulation.getArrivedIDList():
            if name not in self._due:
                continue
            seconds = now - self._due.pop(name)
            del self._lost[name]
            if self._control.has_removers and _is_cut_short(name):
                totals["dropped"] += 1
            else:
                totals["arrived"] += 1
                totals["trips_s"] += seconds
        for name, so_far in zip(names, map(vehicle.getTimeLoss, names), strict=True):
            if name not in self._due:
                self._expected.discard(name)
                totals["vehicles"] += 1
                totals["stranded"] += self._takes_any_route and not vehicle.isRouteValid(name)
                late = vehicle.getDepartDelay(name)
                self._due[name], self._lost[name] = now - late, so_far
                lost[-1] += (late + 1e-9) % step - 1e-9  # whole steps were counted as it waited
            lost[self._heading_for.get(name, -1)] += so_far - self._lost[name]
            self._lost[name] = so_far
        self._waiting = len(simulation.getPendingVehicles())
        teleporting = len(self._due) - len(names)
        lost[-1] += (self._waiting + teleporting) * step
        totals["driven_s"] += len(names) * step
        totals["metres"] += sum(map(vehicle.getSpeed, names)) * step
        totals["teleports"] += simulation.getStartingTeleportNumber()
        self._collisions.add()
        self._emissions.add(names, step)

    def _report(self, lost: list[float]) -> Report:
        rows, self._heading_for = [], {}
        for name in vehicle.getIDList():
            ahead = next((x for x in vehicle.getNextTLS(name) if x[0] in self._numbers), None)
            if ahead is None:
                continue
            light, link, distance, _ = ahead
            self._heading_for[name] = number = self._numbers[light]
            if distance <= RANGE_M and not vehicle.isStopped(name):
                rows.append(
                    (number, link, distance, vehicle.getSpeed(name), vehicle.getAllowedSpeed(name))
                )
        lanes = [
            (lane.getLastStepVehicleNumber(name), lane.getLastStepHaltingNumber(name))
            for name in self._control.lanes
        ]
        totals = self._totals | {
            "vehicles": self._totals["vehicles"] + self._waiting,
            "collisions": self._collisions.count,
            "fuel_g": self._emissions.fuel_g,
            "co2_g": self._emissions.co2_g,
        }
        return Report(
            np.array(rows).reshape(-1, 5),
            np.array(lost),
            np.array(lanes).reshape(-1, 2),
            list(totals.values()),
        )

    def _corridor(self) -> dict[str, float]:
        """For the space-time diagram: the straight run of edges that passes the most lights."""
        approaches = Counter(
            x for name in self._numbers for x in trafficlight.getControlledLanes(name)
        )
        runs = []
        for name in approaches:
            starts: dict[str, float] = {}
            metres, passed = 0.0, 0
            while (edge := lane.getEdgeID(name)) not in starts and not name.startswith(":"):
                starts[edge], passed = metres, passed + (name in approaches)
                link = next((x for x in lane.getLinks(name) if x[6] == "s"), None)
                if link is None:
                    break
                metres += lane.getLength(name) + (lane.getLength(link[4]) if link[4] else 0.0)
                name = link[0]
            runs.append((passed, metres, starts))
        return max(runs, key=lambda run: run[:2])[2]


def _is_cut_short(name: str) -> bool:
    """SUMO calls a vehicle arrived wherever it is taken off the road."""
    return bool(vehicle.getRouteIndex(name) < len(vehicle.getRoute(name)) - 1)
