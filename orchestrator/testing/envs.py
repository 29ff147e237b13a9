"""Tiny envs whose right answer is known, for testing backends."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from orchestrator.envs.batch import local_batch
from orchestrator.envs.scenes import OneAgent
from orchestrator.roles.agents import MultiAgentTask, Scenes
from orchestrator.roles.backend import ActionKind
from orchestrator.roles.task import Task

CUE_STEPS = 4
STEPS_BEFORE_DRIFT = 125


def _action_space(kind: ActionKind) -> gym.Space[Any]:
    """A space neither from 0 nor from -1 to 1, so a backend that skips the core's scaling fails."""
    if kind == "Box":
        return spaces.Box(2.0, 6.0, (1,), np.float32)
    if kind == "Discrete":
        return spaces.Discrete(2, start=1)
    return spaces.MultiDiscrete([2, 3], start=[1, 1])


class Cue(gym.Env[Any, Any]):
    """Observation: a cue of 0 or 1. Reward: up to 1 for the matching action. End: four steps."""

    def __init__(self, kind: ActionKind) -> None:
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)
        self.action_space = _action_space(kind)

    def _next_cue(self) -> Any:
        self._cue = int(self.np_random.integers(2))
        return np.array([self._cue], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._steps = 0
        return self._next_cue(), {}

    def step(self, action: Any) -> Any:
        if action not in self.action_space:
            raise ValueError(f"{action!r} is outside {self.action_space}.")
        if isinstance(self.action_space, spaces.Box):
            reward = float(np.clip(0.5 + (action[0] - 4) * (self._cue - 0.5), 0, 1))
        else:
            reward = float(np.all(action == 1 + self._cue))
        self._steps += 1
        return self._next_cue(), reward, self._steps == CUE_STEPS, False, {}


class Annuity(gym.Env[Any, Any]):
    """Observation: always the same. Reward: 1. End: after one step, by a time limit or for good.

    So its value is 1 / (1 - gamma) under a time limit, and 1 under a true end.
    """

    def __init__(self, kind: ActionKind, ends: bool) -> None:
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)
        self.action_space, self._ends = _action_space(kind), ends

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action: Any) -> Any:
        return np.ones(1, np.float32), 1.0, self._ends, not self._ends, {}


class Drift(gym.Env[Any, Any]):
    """Observation: a level, 0 or 1 in a copy's first steps and 4 ever after. Reward: the level.
    End: after one step, by a time limit.

    So a level's value is level / (1 - gamma), and the running statistics move far from those that
    the low levels were seen under.
    """

    def __init__(self, kind: ActionKind) -> None:
        self.observation_space = spaces.Box(0, 4, (1,), np.float32)
        self.action_space, self._steps = _action_space(kind), 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._level = self.np_random.integers(2) if self._steps < STEPS_BEFORE_DRIFT else 4
        return np.array([self._level], np.float32), {}

    def step(self, action: Any) -> Any:
        self._steps += 1
        return np.array([self._level], np.float32), float(self._level), False, True, {}


@dataclass
class TinyTask(Task):
    problem: Literal["cue", "time_limit", "true_end", "drift"] = "cue"
    actions: ActionKind = "Discrete"

    def make_env(self, copies: int) -> gym.Env[Any, Any]:
        if self.problem == "cue":
            return Cue(self.actions)
        if self.problem == "drift":
            return Drift(self.actions)
        return Annuity(self.actions, ends=self.problem == "true_end")


@dataclass
class TinyGroupTask(TinyTask, MultiAgentTask):  # type: ignore[misc]
    """The same problems for a group with one slot, so that a `GroupTrainer` learns them."""

    def make_scenes(self, copies: int) -> Scenes:
        return OneAgent(local_batch(self, copies))
