"""What the compiled roads share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import FRAME_SECONDS, RoadScene
from orchestrator_traffic.simulation.simulator import RoadEngine


class NativeRoad(Resumable, RoadEngine):
    saved: ClassVar = {"traffic": "traffic", "steps": "steps"}

    def __init__(self, scene: RoadScene, copies: int) -> None:
        self.traffic, self.rules, self._scene = scene.empty_traffic(copies), scene.rules, scene
        self.steps = np.zeros(copies, np.int64)
        self._recording: Recording | None = None

    def start(self, rows: Ints, plans: Sequence[Any]) -> None:
        self.steps[rows] = self.traffic.totals[rows] = 0
        for row, plan in zip(rows, plans, strict=True):
            self._place(row, plan)
        if self._scene.is_recorded:
            self._recording = Recording(
                FRAME_SECONDS, self._lanes(), warm_up_seconds=self._scene.warm_up_seconds
            )
            self._capture(self._recording, False)

    def advance(self, rows: Ints, actions: Floats | None, steps: int) -> None:
        self._command(rows, actions)
        if self._recording is None:
            self._drive(rows, steps)
            return
        for _ in range(steps * len(rows)):
            before = self.steps[0]
            self._drive(rows, 1)
            is_frame = self.steps[0] % round(FRAME_SECONDS / self.rules.step) == 0
            if is_frame and self.steps[0] > before:
                self._capture(self._recording, actions is not None)

    def recording(self) -> Recording | None:
        return self._recording

    def _place(self, row: int, plan: Any) -> None:
        raise NotImplementedError

    def _command(self, rows: Ints, actions: Floats | None) -> None:
        raise NotImplementedError

    def _drive(self, rows: Ints, steps: int) -> None:
        raise NotImplementedError

    def _lanes(self) -> list[Floats]:
        raise NotImplementedError

    def _capture(self, recording: Recording, is_controlled: bool) -> None:
        raise NotImplementedError
