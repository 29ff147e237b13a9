"""A user's network in libsumo, inside a worker."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orchestrator_traffic.lights.collisions import Collisions
from orchestrator_traffic.lights.layout import Floats
from orchestrator_traffic.lights.programs import Green, Phase, state_at
from orchestrator_traffic.recording import Recording
from orchestrator_traffic.sumo.camera import Camera
from orchestrator_traffic.sumo.running import Emissions, load

RANGE_M = 300.0
"""How far from a light its vehicles are seen."""
TOTALS = (
    *("vehicles", "arrived", "lost_s", "trips_s", "driven_s", "metres"),
    *("collisions", "teleports", "fuel_g", "co2_g"),
)
_RAILWAY = (1, 2)
"""SUMO's types for rail signals and level crossings."""


class Junction(NamedTuple):
    program: list[Phase]
    crossings: set[int]
    exits: list[list[str]]
    """The lanes that each link leads to."""


class Survey(NamedTuple):
    junctions: dict[str, Junction]
    step_seconds: float
    seconds: float | None


class Report(NamedTuple):
    vehicles: Floats
    """A row for each near a light: the light, its link, the distance, the speed and its limit."""
    lost: Floats
    """Seconds lost before each light in this step, and last those lost anywhere else."""
    lanes: Floats
    """The vehicles on each lane that was asked for, and those of them that halt."""
    totals: list[float]


class Control(NamedTuple):
    lights: dict[str, list[Green]]
    hands_off: bool
    """Whether the lights are left to their own programs."""
    lanes: list[str]


@dataclass
class NetworkWorker:
    arguments: Sequence[str]
    taped: bool

    def survey(self) -> Survey:
        from libsumo import simulation, trafficlight

        # All routes at once, so that a fault late in their file shows now.
        load([*self.arguments, "--route-steps=0"], 0)
        junctions = {}
        for name in trafficlight.getIDList():
            running = trafficlight.getProgram(name)
            for logic in trafficlight.getAllProgramLogics(name):
                if logic.programID != running or logic.type in _RAILWAY:
                    continue
                links = trafficlight.getControlledLinks(name)
                junctions[name] = Junction(
                    [
                        Phase(
                            x.state,
                            x.duration,
                            (x.minDur, x.maxDur) if x.minDur < x.maxDur else None,
                        )
                        for x in logic.phases
                    ],
                    {
                        i
                        for i, link in enumerate(links)
                        if link and all(x[0][0] == ":" == x[1][0] for x in link)
                    },
                    [[lanes[1] for lanes in link] for link in links],
                )
        seconds = simulation.getEndTime() - simulation.getTime()
        return Survey(junctions, simulation.getDeltaT(), seconds if seconds > 0 else None)

    def has_traffic(self, seconds: int) -> bool:
        """After `survey`: whether any vehicle sets off within this time."""
        from libsumo import simulation, vehicle

        end = simulation.getTime() + seconds
        while simulation.getTime() < end and simulation.getMinExpectedNumber():
            simulation.step()
            if vehicle.getIDCount():
                return True
        return False

    def start(self, seed: int, control: Control) -> Report:
        from libsumo import simulation

        load(self.arguments, seed)
        self._control, self._begin = control, simulation.getTime()
        self._numbers = {name: number for number, name in enumerate(control.lights)}
        self._totals = dict.fromkeys(TOTALS, 0.0)
        self._emissions, self._waiting = Emissions(), 0
        self._due: dict[str, float] = {}
        self._lost: dict[str, float] = {}
        self._heading_for: dict[str, int] = {}
        self._collisions = Collisions()
        self._camera = Camera(1.0, self._corridor()) if self.taped else None
        return self._report([0.0] * (len(self._numbers) + 1))

    def step(self, phases: Sequence[int], ages: Sequence[float], until: float) -> Report:
        from libsumo import simulation, trafficlight

        began, lost = simulation.getTime(), [0.0] * (len(phases) + 1)
        lights = {} if self._control.hands_off else self._control.lights
        while (now := simulation.getTime()) < self._begin + until - 1e-6:
            for (name, greens), phase, age in zip(lights.items(), phases, ages, strict=False):
                state = state_at(greens, phase, age + now - began)
                if now == self._begin or trafficlight.getRedYellowGreenState(name) != state:
                    trafficlight.setRedYellowGreenState(name, state)
            simulation.step()
            self._count(now, lost)
            if self._camera and (now - self._begin + 1e-6) % 1 < simulation.getDeltaT():
                self._camera.shoot()
        self._totals["lost_s"] += sum(lost)
        return self._report(lost)

    def recording(self) -> Recording:
        assert self._camera
        return self._camera.recording()

    def _count(self, now: float, lost: list[float]) -> None:
        from libsumo import simulation, vehicle

        totals, step, names = self._totals, simulation.getDeltaT(), vehicle.getIDList()
        for name in simulation.getArrivedIDList():
            if name in self._due:
                totals["arrived"] += 1
                totals["trips_s"] += now - self._due.pop(name)
                del self._lost[name]
        for name, so_far in zip(names, map(vehicle.getTimeLoss, names), strict=True):
            if name not in self._due:
                self._due[name], self._lost[name] = now - vehicle.getDepartDelay(name), so_far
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
        from libsumo import lane, vehicle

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
            "vehicles": self._totals["arrived"] + len(self._due) + self._waiting,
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
        from libsumo import lane, trafficlight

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
