"""Copies of a scene on SUMO, each in its own process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from orchestrator_traffic.recording import Recording
from orchestrator_traffic.roads.road import FAILED, Floats, Rows, Traffic
from orchestrator_traffic.roads.sumo_scenes import Scene, Stage
from orchestrator_traffic.sumo.process import SumoFailure, SumoProcess


class SumoRoad:
    """A copy that fails keeps its last traffic, and is marked in its totals."""

    def __init__(
        self, traffic: Traffic, scene: Scene, stage: Callable[[Any], Stage], timeout_seconds: float
    ) -> None:
        self.traffic, self._stage = traffic, stage
        self.processes = [SumoProcess(scene, timeout_seconds) for _ in traffic.count]

    def start(self, rows: Rows, plans: Sequence[Any]) -> None:
        self.traffic.totals[rows] = 0
        self._ask("start", rows, [(self._stage(plan),) for plan in plans])

    def advance(self, rows: Rows, actions: Floats | None, steps: int) -> None:
        rows = rows[self.traffic.totals[rows, FAILED] == 0]
        orders = [(None if actions is None else actions[row], steps) for row in rows]
        self._ask("advance", rows, orders)

    def recording(self) -> Recording | None:
        recording = None
        if not self.traffic.totals[0, FAILED]:
            with suppress(SumoFailure):
                recording = self.processes[0].call("recording")
        return recording

    def close(self) -> None:
        for process in self.processes:
            process.close()

    def _ask(self, method: str, rows: Rows, arguments: Sequence[tuple[Any, ...]]) -> None:
        for row, given in zip(rows, arguments, strict=True):
            self.processes[row].send(method, *given)
        for row in rows:
            try:
                for batch, one in zip(self.traffic, self.processes[row].receive(), strict=True):
                    batch[row] = one[0]
            except SumoFailure:
                self.traffic.totals[row, FAILED] = 1
