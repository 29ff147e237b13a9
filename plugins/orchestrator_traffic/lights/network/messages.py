"""What passes between a network's scenes and their workers."""

from typing import NamedTuple

from orchestrator_traffic.lights.control.programs import Green, Phase
from orchestrator_traffic.simulation.arrays import Floats

RANGE_M = 300.0
"""How far from a light its vehicles are seen."""
TOTALS = (
    *("vehicles", "arrived", "lost_s", "trips_s", "driven_s", "metres"),
    *("collisions", "teleports", "dropped", "stranded", "fuel_g", "co2_g"),
)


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
    runs_own_programs: bool
    lanes: list[str]
    seconds: int
    options: list[str]
    """For SUMO, beside those that the survey had."""
    has_removers: bool
    """Whether anything in the scenario takes vehicles off the road before their route's end."""
    is_scaled: bool
    """Whether a `scale` discards vehicles as they are read. They are no part of the demand."""


class Junction(NamedTuple):
    program: list[Phase]
    """In the order in which the phases run."""
    program_name: str
    shown: str
    """The state at the episode's start."""
    crossings: set[int]
    exits: list[list[str]]
    """The lanes that each link leads to."""


class Survey(NamedTuple):
    junctions: dict[str, Junction]
    step_seconds: float
    begin: float
    end: float | None
    scale: float
    """SUMO's factor on all demand."""
    on_the_road: int
    """The vehicles that a saved state brings."""
