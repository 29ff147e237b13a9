"""Exploration noise on actions, the same process on every backend."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from orchestrator.roles.algorithms import Algorithm, ContinuousControl
from orchestrator.roles.trainer import JobEnv
from orchestrator.support.resumable import Resumable


class ActionNoise(Resumable):
    """An Ornstein-Uhlenbeck process per env copy. Normal noise is the case with no memory."""

    saved: ClassVar = {"rng": "_rng", "value": "_value"}

    def __init__(self, algo: ContinuousControl, copies: int, size: int, seed: int) -> None:
        self._kept = 1 - algo.noise_theta if algo.action_noise == "ou" else 0.0
        self._sigma = algo.noise_sigma
        self._rng = np.random.default_rng(seed)
        self._value = np.zeros((copies, size))

    @classmethod
    def of(cls, algo: Algorithm, env: JobEnv, seed: int) -> Self | None:
        """The noise that the algorithm asks for, if any."""
        if not isinstance(algo, ContinuousControl) or algo.action_noise == "none":
            return None
        (size,) = env.spaces.action.shape or ()
        return cls(algo, env.num_envs, size, seed)

    def draw(self, episode_starts: NDArray[np.bool_]) -> NDArray[np.float32]:
        """The next noise of each copy. A new episode starts from none."""
        self._value[episode_starts] = 0
        fresh = self._rng.normal(0, self._sigma, self._value.shape)
        self._value = self._kept * self._value + fresh
        return self._value.astype(np.float32)
