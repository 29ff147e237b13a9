"""What a simulator of the scenes without lights is given, and what it reports."""

import functools
from typing import NamedTuple

import numpy as np

from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.driver import Driver

TOTALS = (
    "metres",  # driven by all vehicles
    "road_seconds",  # summed over the vehicles on the road
    "entry_seconds",  # and over those that are due and cannot enter
    "due",  # the vehicles whose time to enter has come
    "arrived",
    "trip_seconds",  # of those that arrived, from when they were due
    "merged",  # those that left the ramp
    "collisions",
    "failed",
    "fuel_g",
    "co2_g",
)
METRES, ROAD_SECONDS, ENTRY_SECONDS, DUE, ARRIVED, TRIP_SECONDS = range(6)
MERGED, COLLISIONS, FAILED, FUEL, CO2 = range(6, 11)
FRAME_SECONDS = 0.5
MAX_TRACK_VEHICLES = 1000


class RoadTraffic(NamedTuple):
    """Arrays of `[copies, lanes, places]`. A lane's vehicles fill its first places, front first."""

    count: Ints  # type: ignore[assignment]
    """`[copies, lanes]`"""
    position: Floats
    """On a closed track it keeps growing from lap to lap."""
    speed: Floats
    automated: Flags
    totals: Floats
    """`[copies, TOTALS]`, since the start of the episode and its warm-up."""


class Rules(NamedTuple):
    """How vehicles drive, in every episode of a scene."""

    step: float
    """In seconds."""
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
    automated: Flags


class Demand(NamedTuple):
    """An episode on an open road: a value per vehicle, in the order in which they are due."""

    seed: int
    due: Floats
    lane: Ints
    automated: Flags
    top_speed: Floats


class RoadScene(NamedTuple):
    """What all episodes of an env have in common. `road_layouts` has the roads' dimensions."""

    name: str
    rules: Rules
    lanes: int
    places: int
    """The most vehicles that a lane reports."""
    seconds: float
    """The length of an episode with its warm-up."""
    warm_up_seconds: float
    is_recorded: bool

    def empty_traffic(self, copies: int) -> RoadTraffic:
        shape = copies, self.lanes, self.places
        return RoadTraffic(
            np.zeros(shape[:2], np.int64),
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape, np.bool_),
            np.zeros((copies, len(TOTALS))),
        )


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
