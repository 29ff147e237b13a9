"""What passes between a network's scenes and their workers."""

from collections.abc import Sequence
from typing import NamedTuple

from orchestrator_traffic.lights.control.programs import Phase
from orchestrator_traffic.simulation.arrays import Floats

TOTALS = (
    *("vehicles", "arrived", "lost_s", "trips_s", "driven_s", "metres"),
    *("collisions", "teleports", "dropped", "stranded", "fuel_g", "co2_g"),
    *("buses", "bus_lost_s", "bus_waited_s", "pedestrians", "pedestrian_waited_s"),
)


class Report(NamedTuple):
    sightings: Floats
    """A table with the columns that the module `sightings` names."""
    lost: Floats
    """Seconds lost at each light in this step, and last those lost anywhere else."""
    crawling: Sequence[tuple[int, int]] = ()
    """The light and link of each vehicle that has passed its stop line, and hardly moves."""
    totals: dict[str, float] | None = None
    """Set only in an episode's last report."""


class Light(NamedTuple):
    states: list[str]
    """The state of each of its greens."""
    changes: dict[tuple[int, int], list[Phase]]
    """What is shown between two greens."""


class Sight(NamedTuple):
    metres: float
    has_routes: bool
    """Whether a vehicle's way is known. If not, only its lane is."""
    has_people: bool


class Control(NamedTuple):
    """How one episode is played."""

    arguments: list[str]
    """SUMO's command line."""
    lights: dict[str, Light]
    sight: Sight | None
    """None if the lights run their programs."""
    seconds: int
    decision_seconds: int
    folder: str
    """Where SUMO may write."""
    is_scaled: bool
    """Whether a `scale` discards vehicles as they are read. They are no part of the demand."""
    is_recorded: bool
    is_counted: bool = False
    """Whether a `Count` is taken."""


class Approach(NamedTuple):
    """The road from which vehicles come to a light."""

    light: str
    edge: str
    street: str
    vehicles: int
    lost_s: float
    queues: list[int]
    """For each number of vehicles, the seconds for which the queue held that many."""


class Count(NamedTuple):
    """An episode's traffic, place by place."""

    approaches: list[Approach]
    flows: dict[str, list[int]]
    """The vehicles that came to each link of each light."""
    edges: dict[str, tuple[int, float]]
    """The vehicles on each edge, and the seconds that they lost there."""


class Junction(NamedTuple):
    program: list[Phase]
    """In the order in which the phases run."""
    program_name: str
    offset: float
    shown: str
    """The state at the episode's start."""
    crossings: set[int]
    entries: list[str]
    """The lane from which each link starts."""


class Survey(NamedTuple):
    junctions: dict[str, Junction]
    step_seconds: float
    begin: float
    end: float | None
    scale: float
    """SUMO's factor on all demand."""
    on_the_road: int
    """The vehicles that a saved state brings."""


class Drawing(NamedTuple):
    edges: dict[str, list[tuple[float, float]]]
    lights: dict[str, tuple[float, float]]
