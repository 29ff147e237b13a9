"""Copies of Gymnasium's CartPole, stepped as one array.

Gymnasium's own vector class has one random stream for all copies, and takes three times as long.
Here the plain envs still make each reset, and are what a checkpoint holds. Every number is as they
alone would give it, so the order of the arithmetic matters.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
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
        self._envs, self._usual = envs, (usual := CartPoleEnv())
        self._pushes = np.array([-usual.force_mag, usual.force_mag])
        self._ends = np.array([[usual.x_threshold], [usual.theta_threshold_radians]])
        self._limits = np.array([env._max_episode_steps for env in envs])
        self._steps = np.zeros(len(envs), int)
        self._state = np.zeros((4, len(envs)))
        """The cart's place and speed, and the pole's angle and its rate."""

    @classmethod
    def of(cls, envs: Sequence[Any]) -> Self | None:
        """None unless each is CartPole as `gym.make` gives it, with nothing added or changed."""
        plain = [TimeLimit, OrderEnforcing, CartPoleEnv]
        if len(envs) < _FEWEST or any(list(map(type, layers(env))) != plain for env in envs):
            return None
        poles = cls(envs)
        for index, env in enumerate(envs):
            own = vars(env.unwrapped)
            if "step" in own or any(own[key] != vars(poles._usual)[key] for key in _SETTINGS):
                return None
            poles.read(index)
        return poles

    def read(self, index: int) -> None:
        """Take over the state of one plain env, if it has been reset."""
        if (state := self._envs[index].unwrapped.state) is not None:
            self._state[:, index], self._steps[index] = state, self._envs[index]._elapsed_steps

    def write(self) -> None:
        """Bring the plain envs up to date."""
        for env, state, steps in zip(self._envs, self._state.T, self._steps, strict=True):
            if env.unwrapped.state is not None:
                env.unwrapped.state, env._elapsed_steps = state.copy(), int(steps)

    def step(self, actions: Array, ended: Array) -> tuple[Array, Array, Array, Array]:
        """Step every copy, but reset those that `ended` at the previous step."""
        if actions.dtype.kind not in "iu" or np.count_nonzero(actions >> 1):
            raise ValueError(f"CartPole's actions are the integers 0 and 1, and not {actions}.")
        self._state += self._usual.tau * self._rates(self._pushes[actions])
        self._steps += 1
        outside = np.abs(self._state[::2]) > self._ends
        terminated, truncated = outside[0] | outside[1], self._steps >= self._limits
        observations, rewards = self._state.T.astype(np.float32, "C"), np.ones(len(actions))
        for index in ended.nonzero()[0].tolist():
            observations[index], _ = self._envs[index].reset()
            rewards[index] = terminated[index] = truncated[index] = 0
            self.read(index)
        return observations, rewards, terminated, truncated

    def _rates(self, push: Array) -> Array:
        """The state's derivative, by the equations of Florian (2007) without friction."""
        usual, state = self._usual, self._state
        sine, cosine, spin = np.sin(state[2]), np.cos(state[2]), state[3]
        mass, moment = usual.total_mass, usual.polemass_length
        drive = (push + moment * (spin * spin) * sine) / mass
        reach = usual.length * (4 / 3 - usual.masspole * (cosine * cosine) / mass)
        swing = (usual.gravity * sine - cosine * drive) / reach
        return np.array([state[1], drive - moment * swing * cosine / mass, spin, swing])
