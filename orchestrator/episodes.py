"""Plays one episode per case over a batch whose copies reset one by one.

Every case is played to its end, so short episodes are no more likely to be counted than long ones.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.envs.batch import Batch, BoundsGuard
from orchestrator.envs.wrappers import raw_rewards
from orchestrator.policy.layout import Array
from orchestrator.policy.policy import Decision
from orchestrator.task import Case, Task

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


def play(task: Task, env: Batch, decide: Decide, cases: Sequence[Case], cap: int) -> Iterator[Step]:
    """Episodes are cut after `cap` steps. While a step is yielded the env still shows it."""
    guard = BoundsGuard(task, env.single_observation_space, quiet=True)
    waiting = iter(range(len(cases)))
    playing, lengths = np.full(env.num_envs, -1), np.zeros(env.num_envs, int)
    starts, state = np.ones(env.num_envs, bool), None
    seed: int | None = int(cases[0].get("seed", 0)) if cases else 0
    while True:
        if starts.any():
            playing = playing.copy()
            playing[starts] = [next(waiting, -1) for _ in range(np.count_nonzero(starts))]
            if playing.max() < 0:
                return
            chosen = [
                cases[n] if n >= 0 and s else None for n, s in zip(playing, starts, strict=True)
            ]
            options = {"cases": chosen} if starts.all() else {"cases": chosen, "reset_mask": starts}
            observations = copy.deepcopy(guard(env.reset(seed=seed, options=options)[0]))
            seed, lengths[starts] = None, 0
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
