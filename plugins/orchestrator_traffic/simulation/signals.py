"""The rules that bind every controller of a light, learned or not."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from orchestrator.toolkit.support import Resumable
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Timings:
    """Seconds for each `[light, green phase]`. A light uses the first `counts` of its row."""

    counts: Ints
    shortest: Floats
    longest: Floats
    change: Floats
    """The yellow and all-red time that follows the phase."""


class Signals(Resumable):
    """Each `[scene, light]` goes round its green phases. A controller only says when."""

    saved: ClassVar = {"phase": "phase", "age": "age"}

    def __init__(self, copies: int, timings: Timings) -> None:
        self.timings = timings
        self._lights = np.arange(len(timings.counts))
        self.phase = np.zeros((copies, len(self._lights)), np.int64)
        """The phase that is green, or that is being changed to."""
        self.age = np.zeros(self.phase.shape)
        """Seconds since it turned green, which are negative during the change."""

    def restart(self, scenes: Any) -> None:
        self.phase[scenes], self.age[scenes] = 0, 0.0

    @property
    def free(self) -> Flags:
        """The lights that have shown their minimum green."""
        return np.asarray(self.age >= self.timings.shortest[self._lights, self.phase])

    def switch(self, wanted: NDArray[Any], seconds: float) -> None:
        """Begin the changes that are wanted and allowed, or that cannot wait `seconds` more."""
        overdue = self.age + seconds > self.timings.longest[self._lights, self.phase]
        scenes, lights = np.nonzero(self.free & ((wanted != 0) | overdue))
        ending = self.phase[scenes, lights]
        self.age[scenes, lights] = -self.timings.change[lights, ending]
        self.phase[scenes, lights] = (ending + 1) % self.timings.counts[lights]
