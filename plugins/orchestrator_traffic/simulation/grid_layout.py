"""The grid's streets, and the arrays in which a simulator shows its vehicles.

As in Flow, streets have one lane each way and nobody turns. So the grid is `4 * size` corridors,
and a vehicle's place is the distance from its corridor's entry to its front bumper.
"""

from typing import NamedTuple

import numpy as np

from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.driver import Driver

BLOCK_M = 300.0
EXIT_M = 100.0
LANE_M = 3.2
STOP_LINE_M = 7.2
"""The distance from a junction's centre to its stop lines."""
HEADINGS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
"""East, west, north and south. Green phase 0 serves the first two, and phase 1 the others."""

DRIVER = Driver(top_speed=30.0, headway=1.0, acceleration=2.6, braking=7.5, standstill_gap=2.5)
"""Flow's driver in its grid benchmarks."""
SUBSTEPS = 4
"""SUMO's default split of the model's one-second step."""


class Streets(NamedTuple):
    lights: Ints
    """`[corridor, block]`: the light at the block's end. Lights are numbered row by row."""
    neighbours: Ints
    """`[light, heading]`: the light that traffic of this heading comes from, or -1."""
    length: float

    @property
    def size(self) -> int:
        return int(self.lights.shape[1])


def lay_out(size: int) -> Streets:
    rows = np.arange(size * size).reshape(size, size)
    lights = np.concatenate([rows, rows[:, ::-1], rows.T, rows.T[:, ::-1]])
    neighbours = np.full((size * size, 4), -1)
    for corridor, passed in enumerate(lights):
        neighbours[passed[1:], corridor // size] = passed[:-1]
    return Streets(np.ascontiguousarray(lights), neighbours, size * BLOCK_M + EXIT_M)


def edge_name(corridor: int, block: int) -> str:
    return f"c{corridor}b{block}"


def shown_corridor(size: int) -> int:
    """The corridor that the space-time diagram shows: eastbound on the middle street."""
    return size // 2


def centre_line(size: int, corridor: Ints, along: Floats) -> Floats:
    """The x and y of places on streets' centre lines. The first junction is at (0, 0)."""
    heading = HEADINGS[corridor // size]
    entry = np.where(heading > 0, -BLOCK_M, size * BLOCK_M)
    street = (corridor % size * BLOCK_M)[..., None]
    return np.asarray(np.where(heading == 0, street, entry + heading * along[..., None]))


class GridTraffic(NamedTuple):
    """Vehicles as `[scene, corridor, number]`, numbered in the order in which they are due.

    Those from `left` up to `entered` are on the road. In a step, a simulator moves them and then
    puts on the road number `entered` of each corridor that is `entering`.

    Kernels unpack the arrays before their loops, as numba counts a reference at each `traffic.x`.
    """

    due: Ints
    """The second at which the vehicle reaches the entry."""
    connected: Flags
    position: Floats
    speed: Floats
    last_speed: Floats
    throttle: Floats
    """The acceleration that a connected vehicle asks for."""
    left: Ints
    entered: Ints
    entering: Flags
    clock: Ints
    running: Flags
    """A scene stands still once its time is up, or its simulator has failed."""


def empty_traffic(copies: int, corridors: int, capacity: int) -> GridTraffic:
    shape = (copies, corridors, capacity)
    return GridTraffic(
        due=np.zeros(shape, np.int64),
        connected=np.zeros(shape, np.bool_),
        position=np.zeros(shape),
        speed=np.zeros(shape),
        last_speed=np.zeros(shape),
        throttle=np.zeros(shape),
        left=np.zeros(shape[:2], np.int64),
        entered=np.zeros(shape[:2], np.int64),
        entering=np.zeros(shape[:2], np.bool_),
        clock=np.zeros(copies, np.int64),
        running=np.zeros(copies, np.bool_),
    )
