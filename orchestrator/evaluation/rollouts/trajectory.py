"""A trajectory, and the nested arrays that observations come in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.roles.task import Case
from orchestrator.support.nests import take

PER_STEP = ("actions", "raw_rewards", "rewards", "log_probabilities", "values")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode of T steps. Time is the first axis. What a policy cannot say is NaN."""

    case: Case
    observations: Any
    """T + 1, before any stacking or normalising. A Tuple or Dict is a tuple or dict of arrays."""
    actions: Array
    raw_rewards: Array
    """The env's own."""
    rewards: Array
    """As training sees them: after `env.wrappers` and `algo.reward_scale`."""
    log_probabilities: Array
    values: Array
    terminated: bool
    """Whether the episode ended by itself."""

    @property
    def truncated(self) -> bool:
        """Whether it was cut, by the env's time limit or by `max_steps`."""
        return not self.terminated

    def __len__(self) -> int:
        return len(self.actions)


def split(
    cases: Sequence[Case],
    lengths: Array,
    terminated: Array,
    observations: Any,
    columns: Mapping[str, Array],
) -> list[Trajectory]:
    """Episodes that lie end to end, as views of those arrays."""
    return [
        Trajectory(
            case=cases[number],
            observations=take(observations, slice(start + number, end + number + 1)),
            terminated=bool(terminated[number]),
            **{name: columns[name][start:end] for name in PER_STEP},
        )
        for number, (start, end) in enumerate(pairwise([0, *np.cumsum(lengths).tolist()]))
    ]
