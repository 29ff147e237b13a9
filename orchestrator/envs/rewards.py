"""From the env's rewards to the ones that are learnt from."""

from typing import ClassVar

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.preprocessing import CLIP, Moments
from orchestrator.roles.algorithms import Algorithm
from orchestrator.roles.task import Wrappers
from orchestrator.support.resumable import Resumable


class RewardShaper(Resumable):
    """Applies those that are set, in this order: sign, clipping, normalising and scaling."""

    saved: ClassVar = {"returns": "returns", "moments": "moments"}

    def __init__(self, wrappers: Wrappers, algo: Algorithm, shape: int | tuple[int, int]) -> None:
        self._signs_only, self._limit = wrappers.discrete_rewards, wrappers.clip_reward
        self._gamma, self._scale = algo.gamma, algo.reward_scale
        self.returns = np.zeros(shape)
        self.moments = Moments.empty(()) if wrappers.normalize_reward else None

    def bounded(self, rewards: Array) -> Array:
        if self._signs_only:
            rewards = np.sign(rewards)
        if (limit := self._limit) is not None:
            low, high = limit if isinstance(limit, tuple) else (-limit, limit)
            rewards = np.clip(rewards, low, high)
        return rewards

    def observe(self, rewards: Array, episode_starts: Array) -> Moments:
        """Follow the returns over one step. The result is for the caller to merge."""
        self.returns = self.returns * self._gamma + self.bounded(rewards)
        self.returns[episode_starts] = 0
        running = self.returns[~episode_starts]
        return Moments.of(running) if len(running) else Moments.empty(())

    def unnormalised(self, rewards: Array) -> Array:
        """The rewards without normalising, which is the only step that changes during a run."""
        return np.asarray(self.bounded(rewards) * self._scale, np.float32)

    def normalise(self, unnormalised: Array) -> Array:
        if self.moments is None:
            return unnormalised
        limit = CLIP * self._scale
        return np.asarray(np.clip(unnormalised / self.moments.deviation, -limit, limit), np.float32)

    def __call__(self, rewards: Array) -> Array:
        rewards = self.bounded(rewards)
        if self.moments is not None:
            rewards = np.clip(rewards / self.moments.deviation, -CLIP, CLIP)
        return np.asarray(rewards * self._scale, np.float32)
