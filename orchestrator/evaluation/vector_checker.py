"""Checks a task's own vector env for two faults that would silently corrupt episodes.

One is to ignore `reset_mask`. The other is to reset in the step that ends an episode.
"""

import copy
import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from orchestrator.envs.batch import SAME_STEP, Batch, shows_same_step
from orchestrator.support.nests import take

COPIES = 2
_STEPS_BEFORE_RESET = 3
_MOST_STEPS = 1000
_FIRST_ONLY = np.array([True, False])
IGNORES_MASK = (
    "The vector env ignores options['reset_mask']: asked to reset one copy, it reset the other "
    "too. Reset only the marked copies, or return one plain gymnasium.Env from make_env."
)


def vector_fault(env: Batch, steps: int, seconds: float) -> str | None:
    if _ignores_mask(env, seconds):
        return IGNORES_MASK
    # If the env does not declare when it resets, watch it for more steps.
    steps = steps if "autoreset_mode" in env.metadata else max(steps, _MOST_STEPS)
    return SAME_STEP if _resets_in_the_same_step(env, steps, time.monotonic() + seconds) else None


def _begin(env: Batch) -> tuple[gym.Space[Any], Any]:
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    return actions, env.reset(seed=0)[0]


def _second(observations: Any) -> Any:
    return copy.deepcopy(take(observations, 1))


def _around_a_reset(
    env: Batch, options: dict[str, Any] | None, steps: int, seconds: float
) -> tuple[list[Any], list[Any]]:
    """What the second copy shows before and after a reset with these options, if there are any."""
    actions, observations = _begin(env)
    before = [_second(observations)]
    for _ in range(_STEPS_BEFORE_RESET):
        observations = env.step(actions.sample())[0]
        before.append(_second(observations))
    if options is not None:
        observations = env.reset(options=options)[0]
    after, deadline = [_second(observations)], time.monotonic() + seconds
    while len(after) <= steps and time.monotonic() < deadline:
        after.append(_second(tuple(env.step(actions.sample())[:4])))
    return before, after


def _same(first: list[Any], second: list[Any]) -> bool:
    return all(data_equivalence(a, b, exact=True) for a, b in zip(first, second, strict=False))


def _ignores_mask(env: Batch, seconds: float) -> bool:
    before, after = _around_a_reset(env, {"reset_mask": _FIRST_ONLY.copy()}, 0, seconds)
    is_kept, has_moved = _same(before[-1:], after), not _same(before[-1:], before)
    if is_kept and has_moved and isinstance(env.single_observation_space, gym.spaces.Box):
        return False
    # One observation may be noisy or hide the state, so compare the steps that follow it.
    (again, masked), (_, full), (_, untouched) = (
        _around_a_reset(env, options, _MOST_STEPS, seconds / 3)
        for options in ({"reset_mask": _FIRST_ONLY.copy()}, {}, None)
    )
    if not _same(before, again):  # The env ignores its seed, so runs cannot be compared.
        return not is_kept
    return _same(masked, full) and not _same(masked, untouched)


def _resets_in_the_same_step(env: Batch, steps: int, deadline: float) -> bool:
    """The step after an episode's end must only reset, whatever the action."""
    actions, taken = _begin(env)[0], []
    while True:
        taken.append(actions.sample())
        observations, _, terminated, truncated, info = env.step(taken[-1])
        if (ended := terminated | truncated).any():
            break
        if len(taken) >= steps or time.monotonic() > deadline:
            return False
    row, at_end = int(ended.argmax()), copy.deepcopy(observations)
    if "final_obs" in info:
        return True
    following, rewards, terminated, truncated, _ = copy.deepcopy(
        env.step(usual := actions.sample())
    )
    if shows_same_step(env, ended, rewards, terminated | truncated):
        return True
    other, choices = usual.copy(), (actions.sample()[row] for _ in range(100))
    other[row] = next((x for x in choices if not np.array_equal(x, usual[row])), usual[row])
    _begin(env)
    for action in taken:
        observations = env.step(action)[0]
    is_replayed = _same([observations], [at_end])
    return is_replayed and not _same([take(env.step(other)[0], row)], [take(following, row)])
