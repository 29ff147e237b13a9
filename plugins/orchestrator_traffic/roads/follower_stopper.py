"""FollowerStopper (Stern et al., 2018), the ring's baseline, tuned for each length.

It has three advantages over a policy: it is told the length, it acts at every step, and it may
brake as hard as it likes.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from orchestrator_traffic.roads.tracks import Ring, uniform_speed
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.driver import EMERGENCY_BRAKING, LENGTH
from orchestrator_traffic.simulation.roads import RoadTraffic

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


def _accelerations(observations: Any, shares: Floats, gap_scales: Floats) -> Floats:
    speed, faster, distance, _, uniform = observations.T
    speed, gap = 15 * speed, 270 * distance - LENGTH
    wanted = commanded_speed(speed, speed + 15 * faster, gap, shares * uniform, gap_scales)
    return np.asarray((wanted - speed) / 0.1)[:, None]


def tuned_rule(
    make_env: Callable[[int], Any], lengths: tuple[int, int], steps: int
) -> Callable[[Any], Floats]:
    """Finds the fastest settings for a few lengths, in training episodes, and interpolates."""
    tried = np.unique(np.linspace(*lengths, _TUNING_LENGTHS).round())
    length, share, scale, seed = np.meshgrid(
        tried, _SHARES, _GAP_SCALES, range(_TUNING_SEEDS), indexing="ij"
    )
    cases = [{"seed": s, "length": x} for s, x in zip(seed.flat, length.flat, strict=True)]
    with closing(make_env(len(cases))) as env:
        observations, info = env.reset(seed=0, options={"cases": cases})
        for _ in range(steps):
            observations, *_, info = env.step(
                _accelerations(observations, share.ravel(), scale.ravel())
            )
    best = info["metres"].reshape(len(tried), -1, _TUNING_SEEDS).sum(axis=2).argmax(axis=1)
    settings = [values[0, ..., 0].ravel()[best] for values in (share, scale)]
    return lambda seen: _accelerations(seen, *(np.interp(seen[:, 3], tried, x) for x in settings))


class InformedRing(Ring):
    """It allows any braking, and also shows the length and its uniform-flow speed."""

    def __init__(
        self, copies: int, vehicles: int, lengths: tuple[int, int], is_shaped: bool
    ) -> None:
        super().__init__(copies, vehicles, lengths, EMERGENCY_BRAKING, 1.0, is_shaped)
        (low, high), longest = self.observation_bounds, lengths[1]
        self.observation_bounds = [*low, 0, 0], [*high, longest, uniform_speed(longest, vehicles)]

    def observe(self, traffic: RoadTraffic, gained: Floats) -> Floats:
        return np.column_stack([super().observe(traffic, gained), self.lengths, self.uniform])
