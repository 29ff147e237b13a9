"""The core's env as a `VecEnv`, which resets a copy in the step that ends its episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from orchestrator.toolkit.backends import TrainingEnv


class SameStepEnv(VecEnv):
    def __init__(self, env: TrainingEnv, gives_infos: bool) -> None:
        """Full infos cost time and only the user's code reads them, so they are optional."""
        self._env, self._gives_infos = env, gives_infos
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        self.latest, _ = self._env.reset()
        return self.latest

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, _ = self._env.step(self._actions)
        done = terminated | truncated
        infos = self._env.infos() if self._gives_infos else [{}] * self.num_envs
        if done.any():
            for index in np.flatnonzero(done).tolist():
                infos[index] = {
                    **infos[index],
                    "terminal_observation": observations[index],
                    "TimeLimit.truncated": not terminated[index],
                }
            observations, _ = self._env.reset(options={"reset_mask": done})
        self.latest = observations
        return observations, rewards, done, infos

    def close(self) -> None:
        """The core closes the env."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name == "render_mode":
            return [None for _ in self._get_indices(indices)]
        return [env.get_wrapper_attr(attr_name) for env in self._copies(indices)]

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks" or super().has_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        for env in self._copies(indices):
            env.set_wrapper_attr(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if method_name == "action_masks" and (size := self._env.spaces.mask_size):
            return list(self.latest[:, -size:] > 0)  # for a subclass of MaskablePPO
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def _copies(self, indices: Any) -> list[Any]:
        return [self._env.plain_envs()[index] for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class AsInTraining(VecEnvWrapper):
    """Gives a callback's own env the preprocessing and the actions that the model is used to."""

    def __init__(self, own: VecEnv, training: TrainingEnv) -> None:
        super().__init__(own, training.single_observation_space, training.single_action_space)
        self._training = training

    def reset(self) -> Any:
        self._frames: Any = None
        return self._seen(self.venv.reset(), None)

    def step_async(self, actions: NDArray[Any]) -> None:
        self.venv.step_async(self._training.env_actions(actions))

    def step_wait(self) -> Any:
        observations, rewards, done, infos = self.venv.step_wait()
        return self._seen(observations, done), rewards, done, infos

    def _seen(self, observations: Any, starts: NDArray[Any] | None) -> Any:
        assert self._training.spaces.preprocessing
        self._frames = self._training.spaces.preprocessing.stack(observations, self._frames, starts)
        return self._training.normalise_observations(self._frames)


class ReplayEnv(SameStepEnv):
    """With the methods of `VecNormalize` through which SB3 fills and samples a replay buffer."""

    def __init__(self, env: TrainingEnv, gives_infos: bool) -> None:
        super().__init__(env, gives_infos)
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
        """We give SB3 this observation unnormalised, because clipping cannot be undone."""
        return terminal_observation
