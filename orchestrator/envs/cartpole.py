"""Copies of Gymnasium's CartPole, stepped as one array by Gymnasium's own vector class.

That class has one random stream for all copies, and knows no cases. So the plain envs still make
each reset, and are what a checkpoint holds. Every number is as they alone would give it.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from orchestrator.envs.wrappers import layers
from orchestrator.policy.layout import Array

_FEWEST = 4
"""Fewer copies are quicker one by one."""
_SETTINGS = (
    *("gravity", "masspole", "total_mass", "length", "polemass_length", "force_mag", "tau"),
    *("kinematics_integrator", "theta_threshold_radians", "x_threshold", "render_mode"),
    "_sutton_barto_reward",
)


class CartPoles:
    def __init__(self, envs: Sequence[Any]) -> None:
        batch: Any = CartPoleVectorEnv(len(envs))
        self._envs, self._batch = envs, batch
        batch.max_episode_steps = np.array([env._max_episode_steps for env in envs])
        batch.state = np.zeros((4, len(envs)))

    @classmethod
    def of(cls, envs: Sequence[Any]) -> Self | None:
        """None unless each is CartPole as `gym.make` gives it, with nothing added or changed."""
        plain = [TimeLimit, OrderEnforcing, CartPoleEnv]
        if len(envs) < _FEWEST or any(list(map(type, layers(env))) != plain for env in envs):
            return None
        poles = cls(envs)
        for index, env in enumerate(envs):
            own = vars(env.unwrapped)
            if "step" in own or any(own[key] != vars(poles._batch)[key] for key in _SETTINGS):
                return None
            poles.read(index)
        return poles

    def read(self, index: int) -> None:
        """Take over the state of one plain env, if it has been reset."""
        if (state := self._envs[index].unwrapped.state) is not None:
            self._batch.state[:, index] = state
            self._batch.steps[index] = self._envs[index]._elapsed_steps

    def write(self) -> None:
        """Bring the plain envs up to date."""
        for env, state, steps in zip(
            self._envs, self._batch.state.T, self._batch.steps, strict=True
        ):
            if env.unwrapped.state is not None:
                env.unwrapped.state, env._elapsed_steps = state.copy(), int(steps)

    def step(self, actions: Array, ended: Array) -> tuple[Array, Array, Array, Array]:
        """Those that had `ended` begin anew instead."""
        self._batch.prev_done[:] = False
        observations, rewards, terminated, truncated, _ = self._batch.step(actions)
        for index in ended.nonzero()[0].tolist():
            observations[index], _ = self._envs[index].reset()
            rewards[index] = terminated[index] = truncated[index] = 0
            self.read(index)
        return np.ascontiguousarray(observations), rewards.astype(float), terminated, truncated
