"""The simulator role of these scenes: what a simulator is given, and what it reports."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from orchestrator_traffic.driver import Driver
from orchestrator_traffic.recording import Recording

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

TOTALS = (
    "metres",
    "road_seconds",  # summed over the vehicles on the road
    "entry_seconds",  # and over those that are due and cannot enter
    "due",
    "arrived",
    "trip_seconds",  # of those that arrived, from when they were due
    "merged",
    "collisions",
    "failed",
    "fuel_g",
    "co2_g",
)
METRES, ROAD_SECONDS, ENTRY_SECONDS, DUE, ARRIVED, TRIP_SECONDS = range(6)
MERGED, COLLISIONS, FAILED, FUEL, CO2 = range(6, 11)
FRAME_SECONDS = 0.5
MAX_TRACK_VEHICLES = 1000


class Traffic(NamedTuple):
    """Arrays of `[copies, lanes, places]`. A lane's vehicles fill its first places, front first."""

    count: NDArray[np.int64]  # type: ignore[assignment]
    """`[copies, lanes]`"""
    position: Floats
    """On a closed track it keeps growing from lap to lap."""
    speed: Floats
    automated: NDArray[np.bool_]
    totals: Floats
    """`[copies, TOTALS]`, since the start."""

    @classmethod
    def empty(cls, copies: int, lanes: int, places: int) -> "Traffic":
        shape = copies, lanes, places
        return cls(
            np.zeros(shape[:2], np.int64),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape, np.bool_),
            np.zeros((copies, len(TOTALS))),
        )


class Rules(NamedTuple):
    """How vehicles drive, in every episode of a scene."""

    step: float
    human: Driver
    guard: Driver
    """An automated vehicle goes no faster than this driver would in its place."""
    is_guarded: bool
    noise: float = 0.0
    """The deviation of a human's acceleration, over the root of the step."""


class Lap(NamedTuple):
    """An episode on a closed track. All start at rest."""

    seed: int
    length: float
    position: Floats
    automated: NDArray[np.bool_]


class Demand(NamedTuple):
    """An episode on an open road: a value per vehicle, in the order in which they are due."""

    seed: int
    due: Floats
    lane: NDArray[np.int64]
    automated: NDArray[np.bool_]
    top_speed: Floats


class Road(Protocol):
    """Copies of one scene on one simulator."""

    traffic: Traffic

    def start(self, rows: Rows, plans: Sequence[Any]) -> None:
        """A plan is a `Lap` or a `Demand`."""

    def advance(self, rows: Rows, actions: Floats | None, steps: int) -> None:
        """`actions` has a row for every copy. Without it, humans drive every vehicle.

        A copy stops at its first collision or failure.
        """

    def recording(self) -> Recording | None:
        """The episode of the first copy so far, if the road was made to film it."""

    def close(self) -> None: ...


# Drivers' noise is read from a table, at a place that jumps about with the seed and the step. That
# is ten times as fast as a generator, and gives both simulators the same noise.
NOISE_PLACES = 2**16


@functools.cache
def noise_table() -> Floats:
    draws = np.random.RandomState(0).standard_normal(NOISE_PLACES + MAX_TRACK_VEHICLES)
    return np.asarray((draws - draws.mean()) / draws.std())


def noise_place(seed: int, step: int) -> int:
    """A hash in 63 bits, so that Python and compiled code agree."""
    mixed = (seed * 0x2C1B3C6D + step) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B + (seed >> 7)) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return (mixed ^ (mixed >> 16)) % NOISE_PLACES
