"""The scenes without lights on `simulator=sumo`."""

from collections.abc import Sequence
from typing import Any

from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import FAILED, RoadScene, RoadTraffic
from orchestrator_traffic.simulation.simulator import RoadEngine
from orchestrator_traffic.sumo.copies import SumoCopies
from orchestrator_traffic.sumo.networks import scenario_maker

_WORKERS = {"merge": "MergeWorker", "bottleneck": "BottleneckWorker"}


class SumoRoads(RoadEngine):
    """A copy that fails keeps its last traffic, and is marked in its totals."""

    def __init__(self, scene: RoadScene, copies: int, timeout_seconds: float) -> None:
        self.traffic, self._scenario = scene.empty_traffic(copies), scenario_maker(scene)
        target = f"orchestrator_traffic.sumo.worker.roads:{_WORKERS.get(scene.name, 'TrackWorker')}"
        self.copies = SumoCopies(target, [scene], copies, timeout_seconds)

    def start(self, rows: Ints, plans: Sequence[Any]) -> None:
        self.traffic.totals[rows] = 0
        requests = {row: self._scenario(plan) for row, plan in zip(rows, plans, strict=True)}
        self._take(self.copies.ask("start", requests))

    def advance(self, rows: Ints, actions: Floats | None, steps: int) -> None:
        rows = rows[self.traffic.totals[rows, FAILED] == 0]
        requests = {row: (None if actions is None else actions[row], steps) for row in rows}
        self._take(self.copies.ask("advance", requests))

    def recording(self) -> Recording | None:
        return self.copies.recording()

    def close(self) -> None:
        self.copies.close()

    def _take(self, answers: dict[int, RoadTraffic | None]) -> None:
        for row, answer in answers.items():
            if answer is None:
                self.traffic.totals[row, FAILED] = 1
                continue
            for batch, one in zip(self.traffic, answer, strict=True):
                batch[row] = one[0]
