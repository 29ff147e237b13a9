"""The connected vehicles of `env=grid_cav`: who has a slot, and what each sees and earns."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from orchestrator import Agents, Group
from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.lights.control.readings import HIGHEST
from orchestrator_traffic.lights.grid.views import Seen, age_share, speed_share, squashed
from orchestrator_traffic.native.grid import block_of, to_line
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.driver import LENGTH
from orchestrator_traffic.simulation.grid_layout import BLOCK_M, DRIVER, GridTraffic, Streets
from orchestrator_traffic.simulation.jit import inlined, kernel
from orchestrator_traffic.simulation.signals import Signals

_SIZE = 15
_FREE = -1


@inlined
def _approaching(positions: Floats, first: int, upto: int, block: int) -> float:
    """Those of a corridor's vehicles that are in this block, weighed by nearness to its line."""
    weight = 0.0
    for number in range(first, upto):
        position = positions[number]
        if block_of(position) == block:
            weight += 1 - to_line(position, block) / BLOCK_M
    return max(weight, 0.0)


@kernel
def _seat(traffic: GridTraffic, riders: Ints, seated: Ints, present: Flags) -> None:
    """Mark who has left, and give waiting vehicles the slots that were already free."""
    left, entered, connected = traffic.left, traffic.entered, traffic.connected
    for scene in range(len(riders)):
        for slot in range(riders.shape[1]):
            corridor, number = riders[scene, slot]
            present[scene, slot] = corridor != _FREE and number >= left[scene, corridor]
        slot = 0
        for corridor in range(seated.shape[1]):
            number = max(seated[scene, corridor], left[scene, corridor])
            while number < entered[scene, corridor]:
                if connected[scene, corridor, number]:
                    while slot < riders.shape[1] and riders[scene, slot, 0] != _FREE:
                        slot += 1
                    if slot == riders.shape[1]:
                        break
                    riders[scene, slot, 0], riders[scene, slot, 1] = corridor, number
                    present[scene, slot] = True
                number += 1
            seated[scene, corridor] = number


@kernel
def _see(
    traffic: GridTraffic, streets: Streets, phase: Ints, age: Floats, riders: Ints, seen: Seen
) -> None:
    size = streets.lights.shape[1]
    positions, speeds = traffic.position, traffic.speed
    left, entered = traffic.left, traffic.entered
    lights = streets.lights
    for scene in range(len(riders)):
        for slot in range(riders.shape[1]):
            corridor, number = riders[scene, slot]
            if corridor == _FREE:
                continue
            position, speed = positions[scene, corridor, number], speeds[scene, corridor, number]
            seen[scene, slot, 0] = 2 * speed_share(speed)
            if number > left[scene, corridor]:
                gap = positions[scene, corridor, number - 1] - LENGTH - position
                nearness = min(max(1 - gap / 150, 0.0), 1.0)
                closing = speed_share(speed) - speed_share(speeds[scene, corridor, number - 1])
                seen[scene, slot, 1] = nearness
                seen[scene, slot, 2] = 2 * nearness * max(closing, 0.0)
                seen[scene, slot, 3] = 2 * nearness * max(-closing, 0.0)
            block = block_of(position)
            if block >= size:
                seen[scene, slot, 4] = 1.0
                continue
            light, axis = lights[corridor, block], corridor // (2 * size)
            distance = max(to_line(position, block), 0.0)
            seen[scene, slot, 5] = distance / 150
            seen[scene, slot, 6] = min(distance / max(speed, 0.1) / 5, HIGHEST)
            at = 7 if phase[scene, light] == axis else 10
            seen[scene, slot, at] = 1.0
            seen[scene, slot, at + 1] = age[scene, light] < 0
            seen[scene, slot, at + 2] = age_share(age[scene, light])
            queue = _approaching(positions[scene, corridor], left[scene, corridor], number, block)
            seen[scene, slot, 13] = squashed(queue)
            # The cross street's traffic tells when the light is likely to change.
            street, along = (
                (light % size, light // size) if axis == 0 else (light // size, light % size)
            )
            cross = 2 * size * (1 - axis) + street
            crossing = _approaching(
                positions[scene, cross], left[scene, cross], entered[scene, cross], along
            )
            cross, along = cross + size, size - 1 - along
            crossing += _approaching(
                positions[scene, cross], left[scene, cross], entered[scene, cross], along
            )
            seen[scene, slot, 14] = squashed(crossing)


class Fleet(Resumable):
    """A vehicle that finds no free slot drives as fast as is safe until one is free."""

    saved: ClassVar = {key: f"_{key}" for key in ("riders", "seated", "present")}

    def __init__(self, streets: Streets, copies: int, slots: int) -> None:
        most = DRIVER.acceleration
        self.group = Group(slots, Box(0, HIGHEST, (_SIZE,)), Box(-most, most, (1,)))
        self._streets = streets
        self._riders = np.full((copies, slots, 2), _FREE)
        """The corridor and number of each slot's vehicle."""
        self._seated = np.zeros((copies, len(streets.lights)), np.int64)
        """In each corridor, the first vehicle that has not been offered a slot."""
        self._present = np.zeros(self._riders.shape[:2], np.bool_)

    def restart(self, scenes: Ints) -> None:
        self._riders[scenes], self._seated[scenes], self._present[scenes] = _FREE, 0, False

    def steer(self, traffic: GridTraffic, actions: Any) -> None:
        most = DRIVER.acceleration
        wanted = np.asarray(actions).reshape(self._present.shape)[self._present]
        traffic.throttle[self._vehicles()] = np.clip(np.nan_to_num(wanted), -most, most)

    def settle(self, traffic: GridTraffic, costs: Floats) -> Floats:
        """The rewards of a step. Then vehicles leave and enter their slots."""
        rewards = np.zeros(self._present.shape)
        rewards[self._present] = -costs[self._vehicles()]
        self._riders[~self._present] = _FREE
        _seat(traffic, self._riders, self._seated, self._present)
        costs[self._vehicles()] = 0.0
        return rewards

    def agents(self, traffic: GridTraffic, signals: Signals, rewards: Floats) -> Agents:
        seen = np.zeros((*self._present.shape, _SIZE), np.float32)
        _see(traffic, self._streets, signals.phase, signals.age, self._riders, seen)
        return Agents(self._present.copy(), seen, rewards)

    def _vehicles(self) -> tuple[Ints, Ints, Ints]:
        corridor, number = self._riders[self._present].T
        return np.nonzero(self._present)[0], corridor, number
