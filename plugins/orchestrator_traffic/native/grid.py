"""The grid on `simulator=native`. Vehicles move as in SUMO, but crossing streams never meet."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.native.following import NO_LEADER, idm, next_speed, safe_speed
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.driver import LENGTH, Driver
from orchestrator_traffic.simulation.grid_layout import (
    BLOCK_M,
    DRIVER,
    HEADINGS,
    LANE_M,
    STOP_LINE_M,
    SUBSTEPS,
    GridTraffic,
    Streets,
    centre_line,
    shown_corridor,
)
from orchestrator_traffic.simulation.jit import inlined, kernel
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.signals import Signals
from orchestrator_traffic.simulation.simulator import GridEngine

_SHORT_OF_LINE_M = 1.0
"""Where SUMO's vehicles stop for a light."""
_AT_A_LIGHT = DRIVER._replace(standstill_gap=0.0)


@inlined
def block_of(position: float) -> int:
    """How many stop lines lie behind."""
    return int((position + (STOP_LINE_M - 1e-6)) * (1 / BLOCK_M))


@inlined
def to_line(position: float, block: int) -> float:
    return (block + 1) * BLOCK_M - STOP_LINE_M - position


@inlined
def _follow(speed: Floats, gap: Floats, leader_speed: Floats, count: int, driver: Driver) -> None:
    """One second of the driver model, in place. The inner loop is one that vectorises."""
    for _ in range(SUBSTEPS):
        for at in range(count):
            change = idm(speed[at], gap[at], leader_speed[at], driver) * (1 / SUBSTEPS)
            speed[at] = max(0.0, speed[at] + change)
            gap[at] -= max(0.0, speed[at] - leader_speed[at]) * (1 / SUBSTEPS)


@inlined
def _can_stop(speed: float, distance: float) -> bool:
    seconds = int(speed * (1 / DRIVER.braking))
    return distance >= seconds * (speed - DRIVER.braking * (seconds + 1) / 2)


@kernel
def _move(traffic: GridTraffic, lights: Ints, phase: Ints, age: Floats, collisions: Ints) -> None:
    size = lights.shape[1]
    position, speed, left, entered = traffic.position, traffic.speed, traffic.left, traffic.entered
    connected, throttle, running = traffic.connected, traffic.throttle, traffic.running
    # A scene's vehicles side by side: the speeds that their leaders and their lights allow.
    rows = np.zeros((7, position[0].size))
    by_leader, gap, leader_speed, limit = rows[0], rows[1], rows[2], rows[3]
    by_light, room, standing = rows[4], rows[5], rows[6]
    for scene in range(len(running)):
        if not running[scene]:
            continue
        at = 0
        for corridor in range(4 * size):
            axis = corridor // (2 * size)
            rear, ahead_speed = NO_LEADER, DRIVER.top_speed
            for number in range(left[scene, corridor], entered[scene, corridor]):
                here, old = position[scene, corridor, number], speed[scene, corridor, number]
                block, free = block_of(here), NO_LEADER
                for ahead in range(block, min(block + 2, size)):  # as far as SUMO looks
                    light, distance = lights[corridor, ahead], to_line(here, ahead)
                    is_green = phase[scene, light] == axis and age[scene, light] >= 0
                    if not is_green and _can_stop(old, distance):
                        free = max(0.0, distance - _SHORT_OF_LINE_M)
                        break
                by_leader[at], gap[at], leader_speed[at] = old, rear - here, ahead_speed
                by_light[at], room[at], limit[at] = old, free, free
                if connected[scene, corridor, number]:
                    spare = rear - here - DRIVER.standstill_gap
                    limit[at] = min(
                        old + throttle[scene, corridor, number],
                        safe_speed(spare, ahead_speed, DRIVER.braking, DRIVER.headway),
                        safe_speed(free, 0.0, DRIVER.braking, DRIVER.headway),
                    )
                rear, ahead_speed, at = here - LENGTH, old, at + 1
        _follow(by_leader, gap, leader_speed, at, DRIVER)
        _follow(by_light, room, standing, at, _AT_A_LIGHT)
        at = 0
        for corridor in range(4 * size):
            rear = rear_then = NO_LEADER
            for number in range(left[scene, corridor], entered[scene, corridor]):
                here, old = position[scene, corridor, number], speed[scene, corridor, number]
                new = min(limit[at], DRIVER.top_speed)
                if not connected[scene, corridor, number]:
                    new = min(new, by_leader[at], by_light[at])
                new = next_speed(old, new - old, 1.0)
                if here <= rear and here + new > rear_then:
                    collisions[scene] += 1
                position[scene, corridor, number], speed[scene, corridor, number] = here + new, new
                rear, rear_then, at = here - LENGTH, here + new - LENGTH, at + 1


class NativeGrid(Resumable, GridEngine):
    saved: ClassVar = {"collisions": "_collisions"}

    def __init__(self, streets: Streets, copies: int, is_recorded: bool) -> None:
        self._streets, self._is_recorded = streets, is_recorded
        self._collisions = np.zeros(copies, np.int64)
        self._recording: Recording | None = None

    def restart(self, traffic: GridTraffic, scenes: Ints, seeds: Sequence[int]) -> None:
        self._collisions[scenes] = 0
        self._recording = self._empty_recording() if self._is_recorded else None

    def advance(self, traffic: GridTraffic, signals: Signals) -> None:
        _move(traffic, self._streets.lights, signals.phase, signals.age, self._collisions)
        if self._recording is not None and traffic.running[0]:
            self._capture(self._recording, traffic, signals)

    def totals(self) -> dict[str, Floats]:
        return {"collisions": self._collisions.astype(np.float64)}

    def recording(self) -> Recording | None:
        return self._recording

    def _places(self, corridor: Ints, along: Floats) -> Floats:
        """The x and y on the right-hand lane, and the distance in the space-time diagram."""
        size = self._streets.size
        right = HEADINGS[corridor // size][..., ::-1] * (1, -1)
        points = centre_line(size, corridor, along) + right * (LANE_M / 2)
        return np.column_stack([points, np.where(corridor == shown_corridor(size), along, np.nan)])

    def _empty_recording(self) -> Recording:
        streets = self._streets
        ends = np.array([0.0, streets.length])
        lanes = [self._places(np.full(2, c), ends)[:, :2] for c in range(len(streets.lights))]
        corridor, block = np.indices(streets.lights.shape).reshape(2, -1)
        return Recording(1.0, lanes, self._places(corridor, (block + 1) * BLOCK_M - STOP_LINE_M))

    def _capture(self, recording: Recording, traffic: GridTraffic, signals: Signals) -> None:
        streets, numbers = self._streets, np.arange(traffic.due.shape[2])
        last = traffic.entered[0] + traffic.entering[0]
        on_road = (numbers >= traffic.left[0, :, None]) & (numbers < last[:, None])
        on_road &= traffic.position[0] < streets.length
        x, y, along = self._places(np.nonzero(on_road)[0], traffic.position[0][on_road]).T
        axis = np.arange(len(streets.lights))[:, None] // (2 * streets.size)
        served, changing = (
            signals.phase[0, streets.lights] == axis,
            signals.age[0, streets.lights] < 0,
        )
        letters = np.where(served, np.where(changing, "r", "G"), np.where(changing, "y", "r"))
        recording.add(
            np.flatnonzero(on_road),
            traffic.connected[0][on_road],
            x,
            y,
            traffic.speed[0][on_road],
            along,
            "".join(letters.flat),
        )
