"""What the compiled scenes share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orchestrator_traffic.recording import Recording
from orchestrator_traffic.roads.road import FRAME_SECONDS, Floats, Rows, Rules, Traffic


class NativeRoad:
    def __init__(self, traffic: Traffic, rules: Rules, filmed_from: float | None) -> None:
        """`filmed_from` is the end of the warm-up, if the episodes are recorded."""
        self.traffic, self.rules, self._filmed_from = traffic, rules, filmed_from
        self.steps = np.zeros(len(traffic.count), np.int64)
        self._recording: Recording | None = None

    def start(self, rows: Rows, plans: Sequence[Any]) -> None:
        self.steps[rows] = self.traffic.totals[rows] = 0
        for row, plan in zip(rows, plans, strict=True):
            self._place(row, plan)
        if self._filmed_from is not None:
            self._recording = Recording(
                FRAME_SECONDS, self._lanes(), warm_up_seconds=self._filmed_from
            )
            self._shoot(self._recording, False)

    def advance(self, rows: Rows, actions: Floats | None, steps: int) -> None:
        self._command(rows, actions)
        if self._recording is None:
            self._drive(rows, steps)
            return
        for _ in range(steps * len(rows)):
            before = self.steps[0]
            self._drive(rows, 1)
            is_frame = self.steps[0] % round(FRAME_SECONDS / self.rules.step) == 0
            if is_frame and self.steps[0] > before:
                self._shoot(self._recording, actions is not None)

    def recording(self) -> Recording | None:
        return self._recording

    def close(self) -> None:
        """It holds nothing but memory."""

    def _place(self, row: int, plan: Any) -> None:
        raise NotImplementedError

    def _command(self, rows: Rows, actions: Floats | None) -> None:
        raise NotImplementedError

    def _drive(self, rows: Rows, steps: int) -> None:
        raise NotImplementedError

    def _lanes(self) -> list[Floats]:
        raise NotImplementedError

    def _shoot(self, recording: Recording, is_controlled: bool) -> None:
        raise NotImplementedError
