"""Plays one episode per case over a batch whose copies reset one by one.

Every case is played to its end, so short episodes are no more likely to be counted than long ones.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.envs.batch import Batch, BoundsGuard
from orchestrator.envs.scorekeeping import raw_rewards
from orchestrator.policy.layout import Array
from orchestrator.policy.policy import Decision
from orchestrator.roles.task import Case, Task

ENDLESS = 10_000
"""Steps after which an episode is cut, if neither the env nor the config gives a time limit."""

Decide = Callable[[Any, Any, Array, Array], Decision]
"""From observations, the last decision's state, episode starts and each copy's case number."""


@dataclass(frozen=True)
class Step:
    """One step of the whole batch. A copy whose case number is -1 is idle."""

    cases: Array
    episode_starts: Array
    observations: Any
    decision: Decision
    rewards: Array
    raw_rewards: Array
    next_observations: Any
    terminated: Array
    truncated: Array
    info: dict[str, Any]


def time_limit(task: Task, env: Batch) -> int | None:
    return task.wrappers.max_episode_steps or getattr(env, "time_limit", None)


class Dealer:
    """Hands the cases out to the copies of a batch as these fall free."""

    def __init__(self, cases: Sequence[Case], copies: int) -> None:
        self._cases, self._waiting = cases, iter(range(len(cases)))
        self._seed: int | None = int(cases[0].get("seed", 0)) if cases else 0
        self.playing = np.full(copies, -1)
        """Each copy's case number, or -1."""

    def deal(self, free: Array) -> dict[str, Any] | None:
        """The arguments of the `reset` that begins the next cases, or None once all have ended."""
        self.playing = self.playing.copy()
        self.playing[free] = [next(self._waiting, -1) for _ in range(np.count_nonzero(free))]
        if self.playing.max() < 0:
            return None
        pairs = zip(self.playing, free, strict=True)
        chosen = [self._cases[n] if n >= 0 and is_free else None for n, is_free in pairs]
        options = {"cases": chosen} if free.all() else {"cases": chosen, "reset_mask": free}
        seed, self._seed = self._seed, None
        return {"seed": seed, "options": options}


def play(task: Task, env: Batch, decide: Decide, cases: Sequence[Case], cap: int) -> Iterator[Step]:
    """Episodes are cut after `cap` steps. While a step is yielded the env still shows it."""
    guard = BoundsGuard(task, env.single_observation_space, quiet=True)
    dealer, lengths = Dealer(cases, env.num_envs), np.zeros(env.num_envs, int)
    starts, state = np.ones(env.num_envs, bool), None
    while True:
        if starts.any():
            if (dealt := dealer.deal(starts)) is None:
                return
            observations = copy.deepcopy(guard(env.reset(**dealt)[0]))
            playing, lengths[starts] = dealer.playing, 0
        decision = decide(observations, state, starts, playing)
        following, rewards, terminated, truncated, info = env.step(decision.actions)
        following = copy.deepcopy(guard(following))  # an env may write into its last array
        lengths += 1
        truncated = (truncated | (lengths >= cap)) & ~terminated
        yield Step(
            *(playing, starts, observations, decision, rewards, raw_rewards(rewards, info)),
            *(following, terminated, truncated, info),
        )
        observations, state, starts = following, decision.state, terminated | truncated
