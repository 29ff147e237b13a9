"""FollowerStopper (Stern et al., 2018), the ring's baseline, tuned for each length.

It has three advantages over a policy: it is told the length, it acts at every step, and it may
brake as hard as it likes.
"""

import functools
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from orchestrator import Case, Outcome, Wrappers
from orchestrator.toolkit.envs import outcomes_of_rule
from orchestrator_traffic.driver import EMERGENCY_BRAKING, LENGTH
from orchestrator_traffic.roads.problem import Problem, box
from orchestrator_traffic.roads.road import Floats, Traffic
from orchestrator_traffic.roads.track_tasks import RingTask
from orchestrator_traffic.roads.tracks import Ring, uniform_speed
from orchestrator_traffic.simulator import NativeSimulator

# The three gaps between which its speed rises, each widened by the room to brake at its own rate.
_GAPS = np.array([[4.5], [5.25], [6.0]])
_BRAKING = np.array([[1.5], [1.0], [0.5]])
_SHARES = np.arange(0.76, 1.11, 0.015)
"""The desired speeds to try, as shares of the uniform-flow speed."""
_GAP_SCALES = (1.0, 0.3, 0.1)
"""The published gaps are as wide as those of uniform flow here, so narrower are tried too."""
_TUNING_LENGTHS, _TUNING_SEEDS = 6, 2


def commanded_speed(
    speed: Floats, leader_speed: Floats, gap: Floats, desired: Floats, gap_scale: Floats
) -> Floats:
    stop, follow, free = _GAPS * gap_scale + np.minimum(leader_speed - speed, 0) ** 2 / (
        2 * _BRAKING
    )
    matched = np.clip(leader_speed, 0, desired)
    closing_up = matched * np.clip((gap - stop) / (follow - stop), 0, 1)
    return np.asarray(
        closing_up + (desired - matched) * np.clip((gap - follow) / (free - follow), 0, 1)
    )


def tuned_outcomes(task: RingTask, cases: Sequence[Case]) -> list[Outcome]:
    told = _ToldTask(**{key.name: getattr(task, key.name) for key in fields(task) if key.init})
    told.simulator, told.tape, told.wrappers = task.simulator, task.tape, Wrappers()
    told.steps, told.hold = task.timing().actions * task.hold, 1
    told.max_acceleration = EMERGENCY_BRAKING
    lengths, *settings = _tune(
        told.vehicles, told.lengths, told.steps, told.warm_up, told.noise, told.safe_speed
    )

    def rule(observations: Any) -> Floats:
        return _accelerations(
            observations, *(np.interp(observations[:, 3], lengths, values) for values in settings)
        )

    return outcomes_of_rule(told, rule, cases)


def _accelerations(observations: Any, shares: Floats, gap_scales: Floats) -> Floats:
    speed, faster, distance, _, uniform = observations.T
    speed, gap = 15 * speed, 270 * distance - LENGTH
    wanted = commanded_speed(speed, speed + 15 * faster, gap, shares * uniform, gap_scales)
    return np.asarray((wanted - speed) / 0.1)[:, None]


@functools.cache
def _tune(
    vehicles: int, lengths: tuple[int, int], steps: int, warm_up: int, noise: float, is_safe: bool
) -> tuple[Floats, Floats, Floats]:
    """Some lengths, and for each the settings with the best mean speed in training episodes."""
    task = _ToldTask(vehicles=vehicles, lengths=lengths, steps=steps, warm_up=warm_up, noise=noise)
    task.safe_speed = is_safe
    task.simulator, task.max_acceleration = NativeSimulator(), EMERGENCY_BRAKING
    tried = np.unique(np.linspace(*lengths, _TUNING_LENGTHS).round())
    length, share, scale, seed = np.meshgrid(
        tried, _SHARES, _GAP_SCALES, range(_TUNING_SEEDS), indexing="ij"
    )
    cases = [{"seed": s, "length": x} for s, x in zip(seed.flat, length.flat, strict=True)]
    with closing(task.make_env(len(cases))) as env:
        observations, info = env.reset(seed=0, options={"cases": cases})
        for _ in range(steps):
            observations, *_, info = env.step(
                _accelerations(observations, share.ravel(), scale.ravel())
            )
    best = info["metres"].reshape(len(tried), -1, _TUNING_SEEDS).sum(axis=2).argmax(axis=1)
    return tried, share[0, ..., 0].ravel()[best], scale[0, ..., 0].ravel()[best]


class _ToldRing(Ring):
    """It also shows the length and its uniform-flow speed."""

    def observe(self, traffic: Traffic, gained: Floats) -> Floats:
        return np.column_stack([super().observe(traffic, gained), self.lengths, self.uniform])


@dataclass
class _ToldTask(RingTask):
    def _problem(self, copies: int) -> Problem:
        is_shaped = self.reward == "shaped"
        ring = _ToldRing(copies, self.vehicles, self.lengths, self.max_acceleration, 1.0, is_shaped)
        space, longest = ring.observation_space, self.lengths[1]
        ring.observation_space = box(
            [*space.low, 0, 0], [*space.high, longest, uniform_speed(longest, self.vehicles)]
        )
        return ring
