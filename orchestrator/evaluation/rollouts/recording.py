"""Turns the steps of a batch into one trajectory per case."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import psutil

from orchestrator.envs.rewards import RewardShaper
from orchestrator.evaluation.playing import Step
from orchestrator.evaluation.rollouts.trajectory import Trajectory, split
from orchestrator.policy.layout import Array
from orchestrator.roles.task import Case
from orchestrator.support.errors import UserError
from orchestrator.support.nests import each_array, join, take

MEMORY_SHARE = 0.25
"""Sorting and writing each take a copy."""
_ARRAY_HEADER_BYTES = 128


class _Rows:
    """Rows of many episodes, in the order in which they happened."""

    def __init__(self) -> None:
        self._cases: list[Array] = []
        self._rows: list[Any] = []
        self.bytes = 0

    def add(self, cases: Array, nest: Any, chosen: Array) -> None:
        def kept(array: Array) -> Array:
            rows: Array = np.asarray(array)[chosen]
            self.bytes += rows.nbytes + _ARRAY_HEADER_BYTES
            return rows

        if chosen.any():
            self._cases.append(kept(cases))
            self._rows.append(each_array(kept, nest))

    def by_case(self) -> tuple[Any, Array]:
        """The rows, and how many each case has."""
        cases, rows, self._rows = np.concatenate(self._cases), join(self._rows), []
        return take(rows, cases.argsort(kind="stable")), np.bincount(cases)


def record(steps: Iterable[Step], cases: Sequence[Case], shaper: RewardShaper) -> list[Trajectory]:
    observations, columns, terminated = _Rows(), _Rows(), np.zeros(len(cases), bool)
    limit, begun = MEMORY_SHARE * psutil.virtual_memory().total, 0
    for step in steps:
        playing, decision = step.cases >= 0, step.decision
        observations.add(step.cases, step.observations, playing & step.episode_starts)
        observations.add(step.cases, step.next_observations, playing)
        row = {
            "actions": decision.actions,
            "raw_rewards": step.raw_rewards,
            "rewards": shaper(step.rewards),
            "log_probabilities": decision.log_probabilities,
            "values": decision.values,
        }
        columns.add(step.cases, row, playing)
        terminated[step.cases[playing & step.terminated]] = True
        # Judged by the episodes so far, so that too large a request is refused near its start.
        begun = max(begun, step.cases.max() + 1)
        if (observations.bytes + columns.bytes) * len(cases) / begun > limit:
            raise UserError(
                f"episodes={len(cases)} would take over {limit / 1e9:.3g} GB, a quarter of this "
                "machine's memory. Set max_steps, or collect in parts with episodes=N and seed=."
            )
    per_step, lengths = columns.by_case()
    return split(cases, lengths, terminated, observations.by_case()[0], per_step)
