"""A network's worker that knows how long SUMO itself has taken."""

import time
from collections.abc import Callable
from typing import Any

import libsumo

from orchestrator_traffic.lights.network.worker.episode import NetworkWorker

_seconds: list[float] = []


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began, answer = time.perf_counter(), function(*arguments)
        _seconds.append(time.perf_counter() - began)
        return answer

    return call


libsumo.start, libsumo.close = _timed(libsumo.start), _timed(libsumo.close)
libsumo.simulation.step = _timed(libsumo.simulation.step)


class TimedWorker(NetworkWorker):
    def sumo_seconds(self) -> float:
        return sum(_seconds)
