"""Copies of one scene on SUMO, which work side by side and fail one by one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from orchestrator_traffic.recording import Recording
from orchestrator_traffic.sumo.process import SumoFailure, SumoProcess


class SumoCopies:
    def __init__(self, scene: object, copies: int, timeout_seconds: float) -> None:
        self.processes = [SumoProcess(scene, timeout_seconds) for _ in range(copies)]
        self._lost: set[int] = set()

    def ask(self, method: str, orders: Mapping[Any, Sequence[object]]) -> dict[int, Any]:
        """Each numbered copy's answer to its own arguments, or None where SUMO failed."""
        for copy, arguments in orders.items():
            self.processes[copy].send(method, *arguments)
        answers = dict.fromkeys(orders)
        self._lost.update(orders)
        for copy in orders:
            with suppress(SumoFailure):
                answers[copy] = self.processes[copy].receive()
                self._lost.remove(copy)
        return answers

    def recording(self) -> Recording | None:
        """Of the first copy's episode, unless that was lost with its worker."""
        return None if 0 in self._lost else self.ask("recording", {0: ()})[0]

    def close(self) -> None:
        for process in self.processes:
            process.close()
