"""The batched env of every scene here. It knows a simulator only as a `RoadEngine`."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orchestrator import Case
from orchestrator.toolkit.support import FIRST_SEED, Resumable
from orchestrator_traffic.roads.problem import Bounds, Problem, Timing
from orchestrator_traffic.simulation.arrays import Flags, Floats, Ints
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.roads import COLLISIONS, FAILED, TOTALS
from orchestrator_traffic.simulation.simulator import RoadEngine

Observations = NDArray[np.float32]


class RoadEnv(Resumable, VectorEnv[Observations, NDArray[Any], NDArray[Any]]):
    """Observation, action, reward: the problem's.

    End: terminated by a collision, which earns nothing; truncated by time or by a failure.
    Info: each of `TOTALS` since the warm-up, and at the end `last`, those of its last stretch.
    """

    saved: ClassVar = {"problem": "problem", "road": "engine"} | {
        key: f"_{key}"
        for key in ("np_random", "ages", "ended", "at_start", "at_last_stretch", "gained")
    }

    def __init__(
        self,
        problem: Problem,
        engine: RoadEngine,
        timing: Timing,
        is_all_human: bool,
        recordings: list[Recording] | None,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = copies = len(engine.traffic.count)
        self.single_observation_space = _box(problem.observation_bounds)
        self.single_action_space = _box(problem.action_bounds)
        self.observation_space = batch_space(self.single_observation_space, copies)
        self.action_space = batch_space(self.single_action_space, copies)
        self._observation_bounds = _bounds(self.observation_space)
        self._action_bounds = _bounds(self.action_space)
        self.problem, self.engine, self.timing = problem, engine, timing
        self.time_limit = timing.actions
        self._is_all_human, self._recordings = is_all_human, recordings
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
        traffic, restarting = self.engine.traffic, self._ended
        low, high = self._action_bounds
        # Unlike `clip`, these turn a NaN into the lower bound.
        actions = np.fmin(
            np.fmax(np.asarray(actions, float, order="C").reshape(low.shape), low), high
        )
        controls = np.zeros(low.shape) if self._is_all_human else self.problem.controls(actions)
        before = traffic.totals.copy()
        self.engine.advance(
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
        if (
            self._recordings is not None
            and self._ended[0]
            and (recording := self.engine.recording())
        ):
            self._recordings.append(recording)
        if np.count_nonzero(restarting):
            rows = np.flatnonzero(restarting)
            self._begin(rows, [{}] * len(rows))
        return self._observe(), rewards, terminated, truncated, self._info()

    def close_extras(self, **kwargs: Any) -> None:
        self.engine.close()

    def _begin(self, rows: Ints, cases: list[Case]) -> None:
        drawn = self.np_random.integers(FIRST_SEED["validation"], size=len(rows))
        plans = [
            self.problem.plan(row, int(case.get("seed", seed)), case)
            for row, seed, case in zip(rows, drawn, cases, strict=True)
        ]
        self.engine.start(rows, plans)
        if self.timing.warm_up:
            self.engine.advance(rows, None, self.timing.warm_up)
        self._at_start[rows] = self._at_last_stretch[rows] = self.engine.traffic.totals[rows]
        # A collision or a failure in the warm-up counts, and ends the episode at its first step.
        self._at_start[rows, COLLISIONS] = self._at_start[rows, FAILED] = 0
        self._ages[rows] = self._gained[rows] = self._ended[rows] = 0

    def _observe(self) -> Observations:
        low, high = self._observation_bounds
        observations = self.problem.observe(self.engine.traffic, self._gained).astype(np.float32)
        return np.asarray(np.minimum(np.maximum(observations, low), high))

    def _info(self) -> dict[str, Any]:
        totals = self.engine.traffic.totals
        info = dict(zip(TOTALS, (totals - self._at_start).T, strict=True))
        if np.count_nonzero(self._ended):
            has_turned = self._ages >= self._last_from
            info["last"] = (totals - self._at_last_stretch) * has_turned[:, None]
        return info


def _box(bounds: Bounds) -> gym.spaces.Box:
    return gym.spaces.Box(np.array(bounds[0], np.float32), np.array(bounds[1], np.float32))


def _bounds(space: gym.Space[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The whole batch's bounds. Clipping to them is several times as fast as broadcasting."""
    assert isinstance(space, gym.spaces.Box)
    return space.low, space.high
