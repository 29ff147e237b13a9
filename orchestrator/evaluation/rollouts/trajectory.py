"""What one agent saw, did and earned in one episode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.policy import GROUP
from orchestrator.roles.task import Case
from orchestrator.support.nests import take

PER_STEP = ("actions", "raw_rewards", "rewards", "log_probabilities", "values")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One agent's T steps, with time as the first axis. What a policy cannot say is NaN."""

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
    group: str = GROUP
    episode: int = 0
    """The number of its case, which the agents of a scene share."""
    slot: int = 0
    start: int = 0
    """The step of the episode at which the agent came."""

    @property
    def truncated(self) -> bool:
        """Whether it was cut, by the env's time limit or by `max_steps`."""
        return not self.terminated

    def __len__(self) -> int:
        return len(self.actions)


def split(
    facts: Sequence[Mapping[str, Any]],
    lengths: Array,
    observations: Any,
    columns: Mapping[str, Any],
) -> list[Trajectory]:
    """Cut arrays that hold trajectories end to end into views. `facts` has the other fields."""
    return [
        Trajectory(
            observations=take(observations, slice(start + number, end + number + 1)),
            **{name: columns[name][start:end] for name in PER_STEP},
            **facts[number],
        )
        for number, (start, end) in enumerate(pairwise([0, *np.cumsum(lengths).tolist()]))
    ]


def in_order(trajectories: Iterable[Trajectory]) -> list[Trajectory]:
    return sorted(trajectories, key=lambda each: (each.episode, each.group, each.start, each.slot))
