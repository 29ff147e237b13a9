"""The lights' group, signals and seeding, on which the grid's scenes build."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from orchestrator import Agents, Group
from orchestrator.toolkit.support import FIRST_SEED
from orchestrator_traffic.lights.control.readings import AGE, CLOCK, HIGHEST, PHASE, READINGS
from orchestrator_traffic.lights.task import LightsTask
from orchestrator_traffic.simulation.arrays import Ints
from orchestrator_traffic.simulation.signals import Signals, Timings


class LightScenes:
    """The group `tl`, and a seed for each episode. An episode's last info holds its totals."""

    def __init__(
        self, task: LightsTask, copies: int, timings: Timings, size: int, state: Box | None = None
    ) -> None:
        self.num_envs, self.signals = copies, Signals(copies, timings)
        self._decision_seconds, self._recordings = task.decision_seconds, task.recordings
        self._is_conventional = task.is_conventional
        space = Box(0, HIGHEST, (size,))
        if task.is_conventional:
            space, state = Box(-np.inf, np.inf, (READINGS,)), None
        self.groups = {"tl": Group(len(timings.counts), space, Discrete(2), state)}
        self._rng = np.random.default_rng(0)

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Agents]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        mask, cases = options.get("reset_mask"), options.get("cases")
        scenes = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        seeds = self._rng.integers(FIRST_SEED["validation"], size=len(scenes)).tolist()
        for index, scene in enumerate(scenes):
            if cases is not None and cases[scene] is not None:
                seeds[index] = int(cases[scene]["seed"])
        self.signals.restart(scenes)
        return self._restart(scenes, seeds)

    def _restart(self, scenes: Ints, seeds: Sequence[int]) -> Mapping[str, Agents]:
        raise NotImplementedError

    def _blank_readings(self, clock: NDArray[Any]) -> NDArray[np.float32]:
        """Readings with the clock, phase and age set. The detectors' columns are still zero."""
        readings = np.zeros((*self.signals.phase.shape, READINGS), np.float32)
        readings[..., CLOCK] = clock[:, None]
        readings[..., PHASE], readings[..., AGE] = self.signals.phase, self.signals.age
        return readings
