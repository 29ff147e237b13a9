"""One scene without lights in libsumo. SUMO's own models follow the leader and give way."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from libsumo import lane, simulation, vehicle

from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation import roads
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.driver import AUTOMATED
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import RoadScene, RoadTraffic
from orchestrator_traffic.sumo.worker.camera import Camera
from orchestrator_traffic.sumo.worker.running import Emissions, load

# SUMO's speed modes: keep to the safe speed and the right of way, or to nothing.
_GUARDED, _UNGUARDED = 0b011001, 0b100000


class RoadWorker:
    def __init__(self, scene: RoadScene) -> None:
        self.scene, self.rules = scene, scene.rules

    def start(
        self, network: Path, corridor: dict[str, float], routes: str, plan: Any
    ) -> RoadTraffic:
        options = [f"--net-file={network}", f"--step-length={self.rules.step}"]
        options += ["--time-to-teleport=-1", "--collision.action=warn", "--route-steps=0"]
        options += ["--collision.mingap-factor=0", "--collision.check-junctions", "--eager-insert"]
        # The file has no name, so a worker that is killed leaves nothing behind.
        with tempfile.TemporaryFile("w+") as file:
            file.write(routes)
            file.seek(0)
            load([*options, f"--route-files=/dev/fd/{file.fileno()}"], plan.seed)
        self.plan, self.steps, self.totals = plan, 0, [0.0] * len(roads.TOTALS)
        self._emissions, self._camera = Emissions(), None
        self._begin()
        if self.scene.is_recorded:
            self._camera = Camera(roads.FRAME_SECONDS, corridor, self.scene.warm_up_seconds)
            self._camera.capture()
        return self._report()

    def advance(self, actions: Floats | None, steps: int) -> RoadTraffic:
        step, totals = self.rules.step, self.totals
        self._command(None if actions is None else actions.tolist())
        for _ in range(steps):
            if totals[roads.COLLISIONS]:
                break
            self._steer()
            simulation.step()
            self.steps += 1
            names = vehicle.getIDList()
            speeds = list(map(vehicle.getSpeed, names))
            totals[roads.METRES] += sum(speeds) * step
            totals[roads.ROAD_SECONDS] += len(names) * step
            totals[roads.COLLISIONS] = float(simulation.getCollidingVehiclesNumber() > 0)
            if self.steps % round(1 / step) == 0:  # each sample costs as much as a step
                self._emissions.add(names, 1.0)
            self._settle(names, speeds)
            if self._camera and self.steps % round(roads.FRAME_SECONDS / step) == 0:
                self._camera.capture()
        return self._report()

    def recording(self) -> Recording | None:
        return self._camera.recording() if self._camera else None

    def _report(self) -> RoadTraffic:
        traffic = self.scene.empty_traffic(1)
        traffic.totals[0] = self.totals
        traffic.totals[0, roads.FUEL] = self._emissions.fuel_g
        traffic.totals[0, roads.CO2] = self._emissions.co2_g
        for row, (names, positions) in enumerate(self._lanes()):
            count = traffic.count[0, row] = min(len(names), self.scene.places)
            traffic.position[0, row, :count] = positions[:count]
            traffic.speed[0, row, :count] = list(map(vehicle.getSpeed, names[:count]))
            traffic.automated[0, row, :count] = self.plan.automated[list(map(int, names[:count]))]
        return traffic

    def _automate(self, name: str) -> None:
        factor = vehicle.getSpeedFactor(name)
        vehicle.setType(name, AUTOMATED)
        vehicle.setSpeedFactor(name, factor)
        vehicle.setSpeedMode(name, _GUARDED if self.rules.is_guarded else _UNGUARDED)

    def _accelerate(self, name: str, acceleration: float) -> None:
        speed = vehicle.getSpeed(name) + acceleration * self.rules.step
        vehicle.setSpeed(name, min(max(speed, 0.0), self.rules.guard.top_speed))

    def _begin(self) -> None:
        raise NotImplementedError

    def _command(self, actions: list[float] | None) -> None:
        """Take new actions. It is called once, before the steps for which they hold."""
        raise NotImplementedError

    def _steer(self) -> None:
        """Set the automated vehicles' speeds before each step."""
        raise NotImplementedError

    def _settle(self, names: Sequence[str], speeds: Sequence[float]) -> None:
        """Update the scene's own state after each step."""
        raise NotImplementedError

    def _lanes(self) -> list[tuple[Sequence[str], Sequence[float]]]:
        """Each lane's vehicles and their positions, front first."""
        raise NotImplementedError


class TrackWorker(RoadWorker):
    def _begin(self) -> None:
        simulation.step()  # which only puts the vehicles in place
        self._names = [str(number) for number in range(self.scene.places)]
        self._commands: dict[str, float] = {}

    def _command(self, actions: list[float] | None) -> None:
        if actions is not None:
            names = [str(number) for number in np.flatnonzero(self.plan.automated)]
            for name in [] if self._commands else names:
                self._automate(name)
            self._commands = dict(zip(names, actions, strict=True))

    def _steer(self) -> None:
        for name, acceleration in self._commands.items():
            self._accelerate(name, acceleration)

    def _settle(self, names: Sequence[str], speeds: Sequence[float]) -> None:
        """SUMO's IDM has no noise, so the noise is added to the speed that it goes on from."""
        if not self.rules.noise:
            return
        place, scale = roads.noise_place(self.plan.seed, self.steps), self.rules.step**1.5
        draws = roads.noise_table()[place : place + len(self._names)]
        kicks = (draws * self.rules.noise * scale).tolist()
        for name, speed in zip(names, speeds, strict=True):
            if name not in self._commands:
                vehicle.setPreviousSpeed(name, max(0.0, speed + kicks[int(name)]))

    def _lanes(self) -> list[tuple[Sequence[str], Sequence[float]]]:
        return [(self._names, self.plan.position + list(map(vehicle.getDistance, self._names)))]


class _HighwayWorker(RoadWorker):
    def _begin(self) -> None:
        self._entered, self._is_controlled = 0, False
        self._fleet: dict[str, None] = {}
        """The automated vehicles on the road, oldest first."""

    def _take_control(self, actions: list[float] | None) -> None:
        if actions is not None and not self._is_controlled:
            self._is_controlled = True
            for name in self._fleet:
                self._automate(name)

    def _settle(self, names: Sequence[str], speeds: Sequence[float]) -> None:
        totals, now = self.totals, (self.steps - 1) * self.rules.step
        for name in simulation.getDepartedIDList():
            self._entered += 1
            vehicle.setLaneChangeMode(name, 0)
            if self.plan.automated[int(name)]:
                self._fleet[name] = None
                if self._is_controlled:
                    self._automate(name)
        for name in simulation.getArrivedIDList():
            self._fleet.pop(name, None)
            totals[roads.ARRIVED] += 1
            totals[roads.TRIP_SECONDS] += now - self.plan.due[int(name)]
        totals[roads.DUE] = float(self.plan.due.searchsorted(now, "right"))
        totals[roads.ENTRY_SECONDS] += (totals[roads.DUE] - self._entered) * self.rules.step

    def _on_lane(self, name: str, start: float) -> tuple[list[str], list[float]]:
        names = list(lane.getLastStepVehicleIDs(name))[::-1]
        return names, [start + position for position in map(vehicle.getLanePosition, names)]


class MergeWorker(_HighwayWorker):
    def _command(self, actions: list[float] | None) -> None:
        self._take_control(actions)
        self._commands = dict(zip(self._fleet, actions or [], strict=False))

    def _steer(self) -> None:
        for name, acceleration in self._commands.items():
            if name in self._fleet:
                self._accelerate(name, acceleration)

    def _lanes(self) -> list[tuple[Sequence[str], Sequence[float]]]:
        stretches = [
            self._on_lane("exit_0", at.MERGE_LINE + at.MERGE_JUNCTION),
            *(self._on_lane(f":merge_{link}_0", at.MERGE_LINE) for link in range(2)),
            self._on_lane("highway_0", 0.0),
        ]
        pairs = [pair for stretch in stretches for pair in zip(*stretch, strict=True)]
        pairs.sort(key=lambda pair: -pair[1])
        highway = [name for name, _ in pairs], [position for _, position in pairs]
        return [highway, self._on_lane("ramp_0", at.MERGE_STARTS[at.RAMP])]

    def _begin(self) -> None:
        super()._begin()
        self._on_ramp: set[str] = set()

    def _settle(self, names: Sequence[str], speeds: Sequence[float]) -> None:
        super()._settle(names, speeds)
        before, self._on_ramp = self._on_ramp, set(lane.getLastStepVehicleIDs("ramp_0"))
        self.totals[roads.MERGED] += len(before - self._on_ramp)


class BottleneckWorker(_HighwayWorker):
    _NAMES = tuple(f"e{stretch}_{lane}" for stretch, lane in at.BOTTLENECK_LANES)

    def _command(self, actions: list[float] | None) -> None:
        self._take_control(actions)
        lanes = list(zip(self._NAMES, at.BOTTLENECK_LANES, strict=True))[at.CONTROLLED_LANES]
        self._limits = {
            name: (at.BOTTLENECK[stretch][0] / 2, actions[2 * index], actions[2 * index + 1])
            for index, (name, (stretch, _)) in enumerate(lanes)
            if actions
        }

    def _steer(self) -> None:
        guard = self.rules.guard
        for name in self._fleet if self._limits else ():
            half, first, second = self._limits.get(vehicle.getLaneID(name), (0, math.inf, math.inf))
            limit = first if vehicle.getLanePosition(name) < half else second
            # It slows to a limit in comfort, and the guard keeps it to what the driver would do.
            slowest = vehicle.getSpeed(name) - guard.braking * self.rules.step
            vehicle.setSpeed(name, min(max(limit, slowest), guard.top_speed))

    def _lanes(self) -> list[tuple[Sequence[str], Sequence[float]]]:
        return [self._on_lane(name, 0.0) for name in self._NAMES]
