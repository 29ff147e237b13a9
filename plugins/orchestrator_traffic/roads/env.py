"""The batched env of every scene here. It knows a simulator only as a `Road`."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orchestrator import Case
from orchestrator.toolkit.support import FIRST_SEED
from orchestrator_traffic.recording import Recording
from orchestrator_traffic.roads.problem import Problem
from orchestrator_traffic.roads.road import COLLISIONS, FAILED, TOTALS, Floats, Road, Rows

Flags = NDArray[np.bool_]
Observations = NDArray[np.float32]


class Timing(NamedTuple):
    """In the simulator's steps, but for `hold`."""

    step_seconds: float
    warm_up: int
    per_action: int
    hold: int
    """Flow's steps for each action."""
    actions: int
    """In an episode."""
    last_stretch: int
    """The end of the episode, over which some figures are taken."""
    is_staggered: bool


class RoadEnv(VectorEnv[Observations, NDArray[Any], NDArray[Any]]):
    """Observation, action, reward: the problem's.

    End: terminated by a collision, which earns nothing; truncated by time or by SUMO's failure.
    Info: each of `road.TOTALS` since the warm-up, and at the end `last`, those of its last stretch.
    """

    def __init__(
        self,
        problem: Problem,
        road: Road,
        timing: Timing,
        is_all_human: bool,
        tape: list[Recording] | None,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = copies = len(road.traffic.count)
        self.single_observation_space = problem.observation_space
        self.single_action_space = problem.action_space
        self.observation_space = batch_space(problem.observation_space, copies)
        self.action_space = batch_space(problem.action_space, copies)
        self._observation_bounds = _bounds(self.observation_space)
        self._action_bounds = _bounds(self.action_space)
        self.problem, self.road, self.timing = problem, road, timing
        self.time_limit = timing.actions
        self._is_all_human, self._tape = is_all_human, tape
        self._ages, self._ended = np.zeros(copies, np.int64), np.zeros(copies, np.bool_)
        self._at_start, self._at_last_stretch, self._gained = np.zeros((3, copies, len(TOTALS)))
        self._last_from = timing.actions - timing.last_stretch // timing.per_action

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        mask, cases = options.get("reset_mask"), options.get("cases")
        rows = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        self._begin(rows, [(cases and cases[row]) or {} for row in rows])
        if self.timing.is_staggered and seed is not None and cases is None:
            self._ages[rows] = rows * self.time_limit // self.num_envs
        return self._observe(), self._info()

    def step(
        self, actions: NDArray[Any]
    ) -> tuple[Observations, Floats, Flags, Flags, dict[str, Any]]:
        traffic, restarting = self.road.traffic, self._ended
        low, high = self._action_bounds
        # Unlike `clip`, these take a NaN for the lower bound.
        actions = np.fmin(
            np.fmax(np.asarray(actions, float, order="C").reshape(low.shape), low), high
        )
        controls = np.zeros(low.shape) if self._is_all_human else self.problem.controls(actions)
        before = traffic.totals.copy()
        self.road.advance(
            (~restarting).nonzero()[0],
            None if self._is_all_human else controls,
            self.timing.per_action,
        )
        self._gained = traffic.totals - before
        self._ages += 1
        if np.count_nonzero(turning := self._ages == self._last_from):
            self._at_last_stretch[turning] = traffic.totals[turning]
        terminated = (traffic.totals[:, COLLISIONS] > 0) & ~restarting
        is_failed = traffic.totals[:, FAILED] > 0
        truncated = ((self._ages >= self.time_limit) | is_failed) & ~(terminated | restarting)
        rewards = self.problem.reward(traffic, self._gained, controls) * self.timing.hold
        rewards[terminated | is_failed | restarting] = 0
        self._ended = terminated | truncated
        if self._tape is not None and self._ended[0] and (recording := self.road.recording()):
            self._tape.append(recording)
        if np.count_nonzero(restarting):
            rows = np.flatnonzero(restarting)
            self._begin(rows, [{}] * len(rows))
        return self._observe(), rewards, terminated, truncated, self._info()

    def close_extras(self, **kwargs: Any) -> None:
        self.road.close()

    def _begin(self, rows: Rows, cases: list[Case]) -> None:
        drawn = self.np_random.integers(FIRST_SEED["validation"], size=len(rows))
        plans = [
            self.problem.plan(row, int(case.get("seed", seed)), case)
            for row, seed, case in zip(rows, drawn, cases, strict=True)
        ]
        self.road.start(rows, plans)
        if self.timing.warm_up:
            self.road.advance(rows, None, self.timing.warm_up)
        self._at_start[rows] = self._at_last_stretch[rows] = self.road.traffic.totals[rows]
        # Whatever ended the warm-up ends the episode, at its first step.
        self._at_start[rows, COLLISIONS] = self._at_start[rows, FAILED] = 0
        self._ages[rows] = self._gained[rows] = self._ended[rows] = 0

    def _observe(self) -> Observations:
        low, high = self._observation_bounds
        observations = self.problem.observe(self.road.traffic, self._gained).astype(np.float32)
        return np.asarray(np.minimum(np.maximum(observations, low), high))

    def _info(self) -> dict[str, Any]:
        totals = self.road.traffic.totals
        info = dict(zip(TOTALS, (totals - self._at_start).T, strict=True))
        if np.count_nonzero(self._ended):
            has_turned = self._ages >= self._last_from
            info["last"] = (totals - self._at_last_stretch) * has_turned[:, None]
        return info


def _bounds(space: gym.Space[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For the whole batch, which is several times as fast as broadcasting one copy's."""
    assert isinstance(space, gym.spaces.Box)
    return space.low, space.high
