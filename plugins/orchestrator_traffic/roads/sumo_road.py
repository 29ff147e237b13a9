"""Copies of a scene on SUMO, each in its own process."""

from collections.abc import Callable, Sequence
from typing import Any

from orchestrator_traffic.recording import Recording
from orchestrator_traffic.roads.road import FAILED, Floats, Rows, Traffic
from orchestrator_traffic.roads.sumo_scenes import Scene, Stage
from orchestrator_traffic.sumo.copies import SumoCopies


class SumoRoad:
    """A copy that fails keeps its last traffic, and is marked in its totals."""

    def __init__(
        self, traffic: Traffic, scene: Scene, stage: Callable[[Any], Stage], timeout_seconds: float
    ) -> None:
        self.traffic, self._stage = traffic, stage
        self.copies = SumoCopies(scene, len(traffic.count), timeout_seconds)

    def start(self, rows: Rows, plans: Sequence[Any]) -> None:
        self.traffic.totals[rows] = 0
        orders = {row: [self._stage(plan)] for row, plan in zip(rows, plans, strict=True)}
        self._take(self.copies.ask("start", orders))

    def advance(self, rows: Rows, actions: Floats | None, steps: int) -> None:
        rows = rows[self.traffic.totals[rows, FAILED] == 0]
        orders = {row: (None if actions is None else actions[row], steps) for row in rows}
        self._take(self.copies.ask("advance", orders))

    def recording(self) -> Recording | None:
        return self.copies.recording()

    def close(self) -> None:
        self.copies.close()

    def _take(self, answers: dict[int, Traffic | None]) -> None:
        for row, answer in answers.items():
            if answer is None:
                self.traffic.totals[row, FAILED] = 1
                continue
            for batch, one in zip(self.traffic, answer, strict=True):
                batch[row] = one[0]
