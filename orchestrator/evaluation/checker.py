"""Tries an env with random actions and names what is wrong with it."""

import contextlib
import copy
import math
import numbers
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from orchestrator.envs.batch import as_single, is_native, with_copies
from orchestrator.envs.bounds import Bounds
from orchestrator.envs.scorekeeping import Env
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.envs.wrappers import layers, needs_single_envs, wrap
from orchestrator.evaluation.vector_checker import COPIES, vector_fault
from orchestrator.roles.agents import Group, MultiAgentTask
from orchestrator.roles.task import Task, Wrappers
from orchestrator.support.errors import RunError, UserError

REPLAYED_STEPS = 10


@dataclass
class Findings:
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    fatal: str | None = None
    """A fault that no training survives. It ends the check."""
    faults: dict[str, str] = field(default_factory=dict)
    """The first fault of each other kind: `bounds`, `dtype`, `seed`, `statistics`."""
    steps: int = 0
    episodes: int = 0
    info_keys: set[str] = field(default_factory=set)
    groups: dict[str, Group] = field(default_factory=dict)


class _Fatal(Exception):
    pass


def check_env(task: Task, steps: int, seconds: float) -> Findings:
    """The bare env goes first, so that its faults are not blamed on a wrapper."""
    if isinstance(task, MultiAgentTask):
        from orchestrator.evaluation.scene_checker import check_scenes

        return check_scenes(task, steps, seconds)
    if not needs_single_envs(task.wrappers):
        env = _make(task)
        findings = _check(env, Wrappers(), task, steps, seconds)
        if isinstance(env, gym.vector.VectorEnv) and is_native(env) and not findings.fatal:
            findings.fatal = _check_batch(task, steps, seconds)
        return findings
    faults = {}
    # A wrapper may be there to make a supported space of one that is not.
    with contextlib.suppress(UserError):
        bare = _check(_make(task), Wrappers(), task, steps, seconds)
        if bare.fatal:
            return bare
        faults = bare.faults
    wrapped = _check(_make(task), task.wrappers, task, steps, seconds)
    wrapped.faults |= faults
    return wrapped


def _check_batch(task: Task, steps: int, seconds: float) -> str | None:
    with contextlib.closing(with_copies(_make(task, COPIES), COPIES)) as env:
        try:
            return vector_fault(env, steps, seconds)
        except (UserError, RunError):
            raise
        except Exception as error:
            return f"With {COPIES} copies and options['reset_mask'], the env {raised(error)}"


def _make(task: Task, copies: int = 1) -> Any:
    try:
        return task.make_env(copies)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Making the env {raised(error)}") from error


def raised(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised {type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def _check(made: Any, wrappers: Wrappers, task: Task, steps: int, seconds: float) -> Findings:
    with contextlib.closing(env := wrap(as_single(made), wrappers)):
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise UserError(f"The env needs an attribute {name} from gymnasium.spaces.")
        observation_layout(env.observation_space)
        action_layout(env.action_space)
        findings = Findings(env.observation_space, env.action_space)
        if any(type(x).__name__ == "NormalizeObservation" for x in (*layers(env), *layers(made))):
            findings.faults["statistics"] = (
                "Gymnasium's NormalizeObservation keeps statistics that no validation, test or "
                "saved policy has, so the policy is scored on other inputs than it learnt from. "
                "Use env.wrappers.normalize_observation=true in its place."
            )
        trial = _Trial(env, task, findings)
        try:
            first = trial.run(steps, time.monotonic() + seconds)
            counts = findings.steps, findings.episodes
            second = trial.run(len(first) - 1, math.inf)
            findings.steps, findings.episodes = counts
            if not data_equivalence(first, second, exact=True):
                findings.faults["seed"] = (
                    "The env ignores its seed: the same seed and actions gave another episode, so "
                    "runs cannot be repeated. Call super().reset(seed=seed) and draw from "
                    "self.np_random."
                )
        except _Fatal as error:
            findings.fatal = str(error)
        except UserError:
            raise
        except Exception as error:
            findings.fatal = f"At step {findings.steps} the env {raised(error)}"
        return findings


class _Trial:
    def __init__(self, env: Env, task: Task, findings: Findings) -> None:
        self._env, self._task, self._findings = env, task, findings
        self._bounds = Bounds(env.observation_space)

    def run(self, steps: int, deadline: float) -> list[Any]:
        """Returns how the run began."""
        actions = copy.deepcopy(self._env.action_space)
        actions.seed(0)
        history = [copy.deepcopy(self._reset(seed=0))]
        for _ in range(steps):
            observation, reward, done = self._step(actions.sample())
            if len(history) <= REPLAYED_STEPS:
                history.append((copy.deepcopy(observation), reward))
            if done:
                self._findings.episodes += 1
                self._reset(seed=None)
            if time.monotonic() > deadline:
                break
        return history

    def _reset(self, seed: int | None) -> Any:
        rule = "Write reset(self, *, seed=None, options=None) and return (observation, info)."
        try:
            result = self._env.reset(seed=seed, options=None)
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise _Fatal(f"{error}. {rule}") from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise _Fatal(f"reset returned no info, as in the old Gym. {rule}")
        self._inspect(result[0], "After reset")
        return result[0]

    def _step(self, action: Any) -> tuple[Any, float, bool]:
        result = self._env.step(action)
        self._findings.steps += 1
        when = f"At step {self._findings.steps}"
        count = len(result) if isinstance(result, tuple) else 1
        if count != 5:
            raise _Fatal(
                f"step returned {count} values{', as in the old Gym' if count == 4 else ''}. "
                "Return five: observation, reward, terminated, truncated, info."
            )
        observation, reward, terminated, truncated, info = result
        self._inspect(observation, when)
        if not _is_number(reward) or not math.isfinite(reward):
            shown = "NaN" if _is_number(reward) and math.isnan(reward) else repr(reward)
            raise _Fatal(f"{when}, the reward is {shown}. It must be one finite number.")
        if not isinstance(info, dict):
            raise _Fatal(f"{when}, info is {info!r}. It must be a dict.")
        self._findings.info_keys.update(map(str, info))
        for key in self._task.log_info:
            if key in info and not _is_number(info[key]):
                raise _Fatal(f"env.log_info names '{key}', which is {info[key]!r} and no number.")
        return observation, float(reward), bool(terminated or truncated)

    def _inspect(self, observation: Any, when: str) -> None:
        for bounds, value in _arrays(self._bounds, observation, when):
            array, space = np.asarray(value), bounds.space
            if array.shape != space.shape:
                raise _Fatal(
                    f"{when}, {bounds.name} has shape {array.shape}, but its space has shape "
                    f"{space.shape}. Change one of the two."
                )
            if array.dtype != space.dtype and isinstance(space, gym.spaces.Box):
                self._findings.faults.setdefault(
                    "dtype",
                    f"{when}, {bounds.name} has dtype {array.dtype}, but its space has "
                    f"{space.dtype}. Return np.asarray(observation, np.{space.dtype}).",
                )
            if not np.can_cast(array.dtype, str(space.dtype), "same_kind"):
                raise _Fatal(
                    f"{when}, {bounds.name} has dtype {array.dtype}, which does not fit its "
                    f"space's {space.dtype}. Change one of the two."
                )
            batch = array.astype(space.dtype)[None]
            if fault := bounds.fault(batch):
                if not bounds.is_finite(batch):
                    raise _Fatal(f"{when}, {fault}. Observations must be finite.")
                advice = "Widen the space, or set env.out_of_bounds=clip."
                self._findings.faults.setdefault("bounds", f"{when}, {fault}. {advice}")


def _arrays(bounds: Bounds, value: Any, when: str) -> Iterator[tuple[Bounds, Any]]:
    if not bounds.parts:
        yield bounds, value
    for key, part in bounds.parts.items():
        try:
            item = value[key]
        except (KeyError, IndexError, TypeError):
            raise _Fatal(f"{when}, {part.name} is missing. The space is {bounds.space}.") from None
        yield from _arrays(part, item, when)


def _is_number(value: Any) -> bool:
    is_scalar_array = isinstance(value, np.ndarray) and value.shape == ()
    return is_scalar_array or isinstance(value, numbers.Real | np.bool_)
