"""The settings of `simulator=sumo`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from orchestrator.toolkit.support import require
from orchestrator_traffic.simulation.grid_layout import Streets
from orchestrator_traffic.simulation.roads import RoadScene
from orchestrator_traffic.simulation.simulator import GridEngine, RoadEngine, Simulator
from orchestrator_traffic.sumo.grid import SumoGrid
from orchestrator_traffic.sumo.roads import SumoRoads


@dataclass(frozen=True)
class SumoSimulator(Simulator):
    """`simulator=sumo`: libsumo, with a worker process for each copy of a scene."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 60.0
    """A step or a reset that takes longer fails its episode, and the worker is replaced."""
    processes: Annotated[int, Field(ge=1, le=256)] = 4
    """The most copies of a scene at a time. It caps `env.num_envs` and `env.evaluation_envs`."""

    name = "SUMO"
    can_fail = has_emissions = True

    @property
    def max_copies(self) -> int:
        return self.processes

    def check(self, scene: str) -> None:
        """It has every scene, if it is installed."""
        require("libsumo", "sumo", "simulator=sumo")
        require("sumo", "sumo", "simulator=sumo")

    def roads(self, scene: RoadScene, copies: int) -> RoadEngine:
        return SumoRoads(scene, copies, self.timeout_seconds)

    def grid(self, streets: Streets, copies: int, is_recorded: bool) -> GridEngine:
        return SumoGrid(streets, copies, is_recorded, self.timeout_seconds)
