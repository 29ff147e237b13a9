"""Two envs that need memory. The second also needs action masks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Observation = NDArray[np.float32]


def cartpole_without_velocities() -> gym.Env[Any, Any]:
    """It shows where the cart and the pole are, and not how they move."""
    env = gym.make("CartPole-v1")
    space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda seen: np.asarray(seen)[::2], space)


class Doors(gym.Env[Observation, int]):
    """A sign names one of the doors, at the first step only. That door pays 1 at the last step.

    In each corridor between, half of the doors are locked, which only the mask tells. To try a
    locked one ends the episode with -1, and sets the info `illegal`. The last step locks some of
    the wrong doors, so guessing earns a third.
    """

    def __init__(self, corridors: int = 4) -> None:
        self.observation_space = spaces.Box(0, 1, (7,), np.float32)
        self.action_space = spaces.Discrete(6)
        self._corridors = corridors

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._goal, self._step = int(self.np_random.integers(6)), 0
        return self._enter(), {}

    def _enter(self) -> Observation:
        is_last, order = self._step == self._corridors, self.np_random.permutation(6)
        if is_last:
            order = np.array([self._goal, *order[order != self._goal]])
        self._is_open = np.isin(np.arange(6), order[:3])
        sign = (np.arange(6) == self._goal) & (self._step == 0)
        return np.append(sign, is_last).astype(np.float32)

    def action_masks(self) -> NDArray[np.bool_]:
        return self._is_open

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        is_illegal, is_last = not self._is_open[action], self._step == self._corridors
        reward = -1.0 if is_illegal else float(is_last and action == self._goal)
        self._step += 1
        return self._enter(), reward, is_illegal or is_last, False, {"illegal": is_illegal}
