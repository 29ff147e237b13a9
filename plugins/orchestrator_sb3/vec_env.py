"""The core's env as a `VecEnv`, which resets a copy in the step that ends its episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from orchestrator import JobEnv


class SameStepEnv(VecEnv):
    def __init__(self, env: JobEnv) -> None:
        self._env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        return self._env.reset()[0]

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._env.step(self._actions)
        done = terminated | truncated
        infos: list[dict[str, Any]] = [{}] * self.num_envs  # SB3 only reads them
        if done.any():
            for index in np.flatnonzero(done).tolist():
                infos[index] = {
                    "terminal_observation": observations[index],
                    "TimeLimit.truncated": not terminated[index],
                }
            observations, _ = self._env.reset(options={"reset_mask": done})
        return observations, rewards, done, infos

    def close(self) -> None:
        """The core closes the env."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("The copies of a batch cannot be reached one by one.")

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        raise NotImplementedError("The copies of a batch cannot be reached one by one.")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class ReplayEnv(SameStepEnv):
    """With the methods of `VecNormalize` through which SB3 fills and samples a replay buffer."""

    def __init__(self, env: JobEnv) -> None:
        super().__init__(env)
        env.defer_normalising()
        self.normalize_obs = env.normalise_observations
        self.normalize_reward = env.normalise_rewards

    def reset(self) -> Any:
        self._observations = super().reset()
        return self.normalize_obs(self._observations)

    def step_wait(self) -> Any:
        self._observations, self._rewards, done, infos = super().step_wait()
        normalised = self.normalize_obs(self._observations), self.normalize_reward(self._rewards)
        return *normalised, done, infos

    def get_original_obs(self) -> Any:
        return self._observations

    def get_original_reward(self) -> Any:
        return self._rewards

    def unnormalize_obs(self, terminal_observation: Any) -> Any:
        """It was never normalised, since the clipping could not be undone."""
        return terminal_observation
