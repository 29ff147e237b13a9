"""Copies of one scene on SUMO. libsumo runs one simulation a process, so each has a worker."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from orchestrator.toolkit.workers import Worker, WorkerLost
from orchestrator_traffic.simulation.arrays import Flags
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.files import refusal, sumo_home
from orchestrator_traffic.sumo.host import Host, Rejected

log = logging.getLogger(__name__)
_LABELS = ("Warning: ", "Error: ")
"""The starts of the lines that count as warnings. SUMO keeps running after some errors."""


class SumoFailure(Exception):
    """SUMO crashed or hung. Its episode is lost, and the next request starts a new worker."""


class SumoCopies:
    """Each worker holds `target(*arguments)`, where `target` names a class as `module:Name`."""

    def __init__(
        self, target: str, arguments: Sequence[object], copies: int, timeout_seconds: float
    ) -> None:
        self._hosted, self._timeout_seconds = (target, *arguments), timeout_seconds
        self.workers = [self._start() for _ in range(copies)]

    @property
    def failed(self) -> Flags:
        """The copies whose last request failed."""
        return np.array([not worker.alive for worker in self.workers])

    def ask(
        self, method: str, requests: Mapping[Any, Sequence[object]], afresh: bool = False
    ) -> dict[int, Any]:
        """Each numbered copy's answer to its own arguments, or None where SUMO failed.

        For `afresh`, see `Host.call_afresh`.
        """
        for copy, arguments in requests.items():
            self._send(copy, method, arguments, afresh)
        answers = dict.fromkeys(requests)
        for copy in requests:
            with suppress(SumoFailure):
                answers[copy] = self._receive(self.workers[copy])
        return answers

    def ask_first(self, method: str, *arguments: object, afresh: bool = False) -> Any:
        """The first copy's answer, or `SumoFailure`."""
        self._send(0, method, arguments, afresh)
        return self._receive(self.workers[0])

    def recording(self) -> Recording | None:
        """The recording of the first copy's episode, unless it was lost with its worker."""
        return None if self.failed[0] else self.ask("recording", {0: ()})[0]

    def warnings(self) -> list[str]:
        """What SUMO has warned of since this was last asked."""
        lines = [line for worker in self.workers for line in worker.messages().splitlines()]
        return [line.partition(": ")[2] for line in lines if line.startswith(_LABELS)]

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def _start(self) -> Worker:
        environment = {"SUMO_HOME": str(sumo_home()), "OPENBLAS_NUM_THREADS": "1"}
        return Worker(Host, *self._hosted, environment=environment, quiet=True)

    def _send(self, copy: int, method: str, arguments: Sequence[object], afresh: bool) -> None:
        if not self.workers[copy].alive:
            self.workers[copy] = self._start()
        self.workers[copy].send("call_afresh" if afresh else "call", method, *arguments)

    def _receive(self, worker: Worker) -> Any:
        try:
            return worker.receive(self._timeout_seconds)
        except Rejected as error:
            worker.close()
            raise refusal("run this scene", f"{worker.messages()[-20_000:]}\n{error}") from None
        except WorkerLost as lost:
            last = worker.messages().strip().rpartition("\n")[2][:300]
            reason = f"SUMO {lost.how if lost.timed_out else 'crashed'}{last and f' ({last})'}"
            log.warning("%s. Its episode counts as failed, and it is started again.", reason)
            raise SumoFailure(reason) from None
