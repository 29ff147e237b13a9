"""The Simulator role. The envs compute observations, rewards and metrics from what it reports."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from orchestrator import UserError
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.grid_layout import GridTraffic, Streets
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import RoadScene, RoadTraffic
from orchestrator_traffic.simulation.signals import Signals


class Engine(Protocol):
    """Running copies of one scene. A checkpoint holds its state if it is `Resumable`, and else its
    pickle. If it has neither, a resume begins with fresh episodes."""

    def recording(self) -> Recording | None:
        """The first copy's episode so far. It is asked for only if the scene is recorded."""
        return None

    def close(self) -> None:
        return None


class RoadEngine(Engine, Protocol):
    traffic: RoadTraffic
    """Of all copies. `start` and `advance` bring their `rows` of it up to date."""

    def start(self, rows: Ints, plans: Sequence[Any]) -> None:
        """Begin episodes, with totals of zero. A plan is a `Lap` or a `Demand`."""

    def advance(self, rows: Ints, actions: Floats | None, steps: int) -> None:
        """`actions` has a row for every copy. Without it, humans drive every vehicle.

        A copy stops at its first collision or failure.
        """


class GridEngine(Engine, Protocol):
    """Where it fails, it clears that scene's `traffic.running`."""

    def restart(self, traffic: GridTraffic, scenes: Ints, seeds: Sequence[int]) -> None:
        """Empty the roads of these scenes."""

    def advance(self, traffic: GridTraffic, signals: Signals) -> None:
        """Write the `position` and `speed` that each vehicle on the road has a second later."""

    def totals(self) -> dict[str, Floats]:
        """For each scene's episode: `collisions`, and `fuel_g` and `co2_g` if it knows them."""


class Simulator:
    """Base of what `simulator=` selects. A subclass is a dataclass, whose fields are its keys."""

    name: ClassVar[str]
    """For messages and pictures."""
    scenes: ClassVar[Sequence[str]]
    """Those that it has, of ring, figure_eight, merge, bottleneck and grid."""
    can_fail: ClassVar[bool] = False
    """Whether roads get the metric `failed`."""
    has_emissions: ClassVar[bool] = False
    """Whether roads get the metrics `fuel` and `co2`."""

    @property
    def max_copies(self) -> int | None:
        """It caps `env.num_envs` and `env.evaluation_envs`."""
        return None

    def check(self, scene: str) -> None:
        """Raise a `UserError` if it cannot run this scene."""
        if scene not in self.scenes:
            raise UserError(
                f"The simulator {self.name} has no scene '{scene}'. It has "
                f"{', '.join(self.scenes)}. Choose one of those, or use simulator=sumo."
            )

    def roads(self, scene: RoadScene, copies: int) -> RoadEngine:
        raise NotImplementedError

    def grid(self, streets: Streets, copies: int, is_recorded: bool) -> GridEngine:
        raise NotImplementedError
