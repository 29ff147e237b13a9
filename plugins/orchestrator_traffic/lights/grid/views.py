"""What the grid's lights see, whichever simulator moved the vehicles.

A light sees its two streets as "green" and "red", never as north or east, so that one policy fits
every junction in either phase. During a change, "green" is the street that is about to be.
"""

import numpy as np
from numpy.typing import NDArray

from orchestrator_traffic.lights.control.readings import (
    FAR_S,
    GREEN_GAP,
    GREEN_LOAD,
    GREEN_QUEUE,
    HALTING_SPEED,
    HIGHEST,
)
from orchestrator_traffic.native.grid import block_of, to_line
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.grid_layout import BLOCK_M, DRIVER, GridTraffic, Streets
from orchestrator_traffic.simulation.jit import inlined, kernel

Seen = NDArray[np.float32]

_KNOTS_M = np.array([0.0, 25.0, 60.0, 120.0, 180.0, 240.0, 300.0, 420.0, 600.0])
"""Distances from the stop line. A vehicle is shared between the two that it lies between."""
_KNOT_BEFORE = np.searchsorted(_KNOTS_M, np.arange(0, 600, 5), side="right") - 1
_PER_METRE = 1 / np.diff(_KNOTS_M)
_KNOTS = len(_KNOTS_M)
_STREET = 2 * _KNOTS + 2
_NEIGHBOURS = 2 * _STREET
_OWN = _NEIGHBOURS + 16
LIGHT_SIZE = _OWN + 3
STATE_SIZE = 4 * 6 + 4


@inlined
def squashed(count: float) -> float:
    """Near the count while that is small, and always below `HIGHEST`."""
    return count * HIGHEST / (count + HIGHEST)


@inlined
def age_share(age: float) -> float:
    return min(max(age * 0.1 + 0.5, 0.0), HIGHEST)


@inlined
def speed_share(speed: float) -> float:
    return min(max(speed * (1 / DRIVER.top_speed), 0.0), 1.0)


@kernel
def see_lights(
    traffic: GridTraffic, streets: Streets, phase: Ints, age: Floats, shortest: float, seen: Seen
) -> None:
    """Fill `[scene, light, LIGHT_SIZE]`, which starts as zeros."""
    size = streets.lights.shape[1]
    positions, speeds = traffic.position, traffic.speed
    left, entered = traffic.left, traffic.entered
    lights, neighbours = streets.lights, streets.neighbours
    for scene in range(len(traffic.clock)):
        for corridor in range(4 * size):
            axis = corridor // (2 * size)
            for number in range(left[scene, corridor], entered[scene, corridor]):
                position = positions[scene, corridor, number]
                moving, block = speed_share(speeds[scene, corridor, number]), block_of(position)
                for ahead in range(block, min(block + 2, size)):
                    light = lights[corridor, ahead]
                    distance = min(max(to_line(position, ahead), 0.0), 599.0)
                    knot = _KNOT_BEFORE[int(distance * 0.2)]
                    far = min(max((distance - _KNOTS_M[knot]) * _PER_METRE[knot], 0.0), 1.0)
                    street = 0 if phase[scene, light] == axis else _STREET
                    at = street + 2 * knot
                    seen[scene, light, at] += (1 - far) * moving
                    seen[scene, light, at + 1] += (1 - far) * (1 - moving)
                    seen[scene, light, at + 2] += far * moving
                    seen[scene, light, at + 3] += far * (1 - moving)
                    at, nearness = street + 2 * _KNOTS, 1 - distance * (1 / BLOCK_M)
                    if nearness > seen[scene, light, at]:
                        seen[scene, light, at], seen[scene, light, at + 1] = nearness, moving
        for light in range(size * size):
            for at in range(_NEIGHBOURS):
                seen[scene, light, at] = squashed(seen[scene, light, at])
            for side in range(4):
                heading = side ^ (2 * phase[scene, light])
                other = neighbours[light, heading]
                if other >= 0:
                    at = _NEIGHBOURS + 4 * side + (0 if phase[scene, other] == heading // 2 else 2)
                    seen[scene, light, at] = 1.0
                    seen[scene, light, at + 1] = age_share(age[scene, other])
            seen[scene, light, _OWN] = age_share(age[scene, light])
            seen[scene, light, _OWN + 1] = age[scene, light] < 0
            seen[scene, light, _OWN + 2] = age[scene, light] >= shortest


@kernel
def see_other_lights(streets: Streets, phase: Ints, seen: Seen, state: Seen) -> None:
    """For the critic: each neighbour's phase and own approaches, then the mean of all others'."""
    lights = phase.shape[1]
    loads = np.zeros((lights, 4))  # moving and slow on the green street, then on the red
    neighbours = streets.neighbours
    for scene in range(len(phase)):
        loads[:] = 0.0
        for light in range(lights):
            for column in range(4):
                for knot in range(_KNOTS - 2):
                    at = column // 2 * _STREET + 2 * knot + column % 2
                    loads[light, column] += seen[scene, light, at]
        for column in range(4):
            total = loads[:, column].sum()
            for light in range(lights):
                others = max(0.0, total - loads[light, column]) / max(1, lights - 1)
                state[scene, light, 24 + column] = squashed(others)
        for light in range(lights):
            for side in range(4):
                other = neighbours[light, side ^ (2 * phase[scene, light])]
                if other < 0:
                    continue
                turned = phase[scene, light] ^ phase[scene, other]
                for column in range(4):
                    state[scene, light, 6 * side + column] = squashed(
                        loads[other, column ^ (2 * turned)]
                    )
                state[scene, light, 6 * side + 4 + turned] = seen[scene, other, _OWN]


@kernel
def read_detectors(traffic: GridTraffic, streets: Streets, phase: Ints, readings: Seen) -> None:
    """Fill the gaps, loads and queues of `readings`, which starts as zeros."""
    size = streets.lights.shape[1]
    readings[:, :, GREEN_GAP : GREEN_GAP + 2] = FAR_S
    positions, speeds = traffic.position, traffic.speed
    left, entered = traffic.left, traffic.entered
    lights = streets.lights
    for scene in range(len(traffic.clock)):
        for corridor in range(4 * size):
            axis = corridor // (2 * size)
            for number in range(left[scene, corridor], entered[scene, corridor]):
                position = positions[scene, corridor, number]
                block = block_of(position)
                if block >= size:
                    continue
                halting = speeds[scene, corridor, number] < HALTING_SPEED
                light = lights[corridor, block]
                red = phase[scene, light] ^ axis
                gap = to_line(position, block) / DRIVER.top_speed
                readings[scene, light, GREEN_GAP + red] = min(
                    readings[scene, light, GREEN_GAP + red], gap
                )
                readings[scene, light, GREEN_LOAD + red] += 1
                readings[scene, light, GREEN_QUEUE + red] += halting
                if block > 0:
                    light = lights[corridor, block - 1]
                    red = phase[scene, light] ^ axis
                    readings[scene, light, GREEN_LOAD + red] -= 1
                    readings[scene, light, GREEN_QUEUE + red] -= halting
