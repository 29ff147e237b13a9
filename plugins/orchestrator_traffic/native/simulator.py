"""The settings of `simulator=native`. Its engines are imported late, as they load numba."""

from dataclasses import dataclass

from orchestrator import UserError
from orchestrator_traffic.simulation.grid_layout import Streets
from orchestrator_traffic.simulation.roads import RoadScene
from orchestrator_traffic.simulation.simulator import GridEngine, RoadEngine, Simulator


@dataclass(frozen=True)
class NativeSimulator(Simulator):
    """`simulator=native`: compiled, with all copies of a scene in one process."""

    name = "native"
    scenes = ("ring", "figure_eight", "merge", "grid")

    def check(self, scene: str) -> None:
        if scene not in self.scenes:
            raise UserError("This env runs on SUMO alone. Use simulator=sumo.")

    def roads(self, scene: RoadScene, copies: int) -> RoadEngine:
        from orchestrator_traffic.native.merge import NativeMerge
        from orchestrator_traffic.native.track import NativeTrack

        return (NativeMerge if scene.name == "merge" else NativeTrack)(scene, copies)

    def grid(self, streets: Streets, copies: int, is_recorded: bool) -> GridEngine:
        from orchestrator_traffic.native.grid import NativeGrid

        return NativeGrid(streets, copies, is_recorded)
