"""Turns the steps of a batch of scenes into one trajectory for each agent."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import psutil

from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.scorekeeping import raw_rewards
from orchestrator.evaluation.playing import CaseRunner, Step
from orchestrator.evaluation.rollouts.trajectory import Trajectory, in_order, split
from orchestrator.policy.layout import Array
from orchestrator.support.errors import UserError
from orchestrator.support.nests import each_array, join, take

MEMORY_SHARE = 0.25
"""The share of memory that trajectories may fill. Sorting and writing each need another copy."""
_ARRAY_HEADER_BYTES = 128


class _Rows:
    """Rows of many trajectories, in the order in which they happened."""

    def __init__(self) -> None:
        self._rows: list[Any] = []
        self.bytes = 0

    def add(self, owners: Array, nest: Any) -> None:
        if len(owners):
            self._rows.append((owners, nest))
            each_array(self._count, self._rows[-1])

    def _count(self, array: Array) -> None:
        self.bytes += array.nbytes + _ARRAY_HEADER_BYTES

    def by_owner(self) -> tuple[Any, Array]:
        """The rows, and how many each trajectory has."""
        (owners, rows), self._rows = join(self._rows), []
        return take(rows, owners.argsort(kind="stable")), np.bincount(owners)


class _GroupRecorder:
    def __init__(self, runner: CaseRunner, name: str, shaper: RewardShaper, first: int) -> None:
        self._runner, self._name, self._shaper, self._first = runner, name, shaper, first
        self._owners = np.zeros((runner.scenes.copies, runner.scenes.groups[name].slots), int)
        """The number of each slot's running trajectory."""
        self._facts: list[dict[str, Any]] = []
        self.observations, self.columns = _Rows(), _Rows()

    def add(self, step: Step) -> None:
        runner, name, owners = self._runner, self._name, self._owners
        before, after, decision = step.before[name], runner.scenes.view[name], step.decisions[name]
        acted = before.present & (runner.playing >= 0)[:, None]
        if decision is None or not acted.any():
            return
        new, rows = acted & step.newcomers[name], acted[before.present]
        for scene, slot in np.argwhere(new).tolist():
            owners[scene, slot], number = len(self._facts), int(runner.playing[scene])
            start = int(runner.scenes.lengths[scene]) - 1
            place = {"group": name, "episode": self._first + number, "slot": slot, "start": start}
            self._facts.append({"case": runner.cases[number], "terminated": False, **place})
        for owner in owners[acted & ~after.going_on]:
            self._facts[owner]["terminated"] = True
        self.observations.add(owners[new], take(before.observations, new))
        self.observations.add(owners[acted], take(after.observations, acted))
        row = {
            "actions": decision.actions[rows],
            "raw_rewards": raw_rewards(after.rewards, step.info)[acted],
            "rewards": self._shaper(after.rewards[acted]),
            "log_probabilities": decision.log_probabilities[rows],
            "values": decision.values[rows],
        }
        self.columns.add(owners[acted], row)

    def trajectories(self) -> list[Trajectory]:
        if not self._facts:
            return []
        per_step, lengths = self.columns.by_owner()
        return split(self._facts, lengths, self.observations.by_owner()[0], per_step)


def record(
    runner: CaseRunner, steps: Iterable[Step], shapers: Mapping[str, RewardShaper], first: int
) -> list[Trajectory]:
    """The trajectories of the groups in `shapers`. Episodes are numbered from `first`."""
    groups = [_GroupRecorder(runner, name, shaper, first) for name, shaper in shapers.items()]
    limit, begun, wanted = MEMORY_SHARE * psutil.virtual_memory().total, 0, len(runner.cases)
    for step in steps:
        for group in groups:
            group.add(step)
        # Judge by the episodes so far, so that too large a request is refused near its start.
        begun = max(begun, runner.playing.max() + 1)
        if sum(x.observations.bytes + x.columns.bytes for x in groups) * wanted / begun > limit:
            raise UserError(
                f"episodes={wanted} would take over {limit / 1e9:.3g} GB, a quarter of this "
                "machine's memory. Set max_steps, or collect in parts with episodes=N and seed=."
            )
    return in_order(each for group in groups for each in group.trajectories())
