"""A plain env as one scene, for the checker. It names any breach of Gymnasium's interface."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator.envs.bounds import Bounds
from orchestrator.envs.masks import mask_row, mask_size_of, method_of, offered_mask
from orchestrator.envs.scenes import View
from orchestrator.envs.scorekeeping import Env
from orchestrator.policy.layout import Array
from orchestrator.policy.policy import GROUP
from orchestrator.roles.agents import Agents, Group
from orchestrator.support.errors import UserError


class Fatal(Exception):
    """A fault that no training survives. It ends the check."""


class StrictEnv:
    num_envs = 1
    offers_mask = False

    def __init__(self, env: Env, logged_keys: Sequence[str], masked: bool) -> None:
        self._env, self._logged_keys, self._masked = env, logged_keys, masked

    @property
    def groups(self) -> dict[str, Group]:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(self._env, name, None), gym.Space):
                raise UserError(f"The env needs an attribute {name} from gymnasium.spaces.")
        return {GROUP: Group(1, self._env.observation_space, self._env.action_space)}

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> View:
        rule = "Write reset(self, *, seed=None, options=None) and return (observation, info)."
        try:
            result = self._env.reset(seed=seed, options=None)
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise Fatal(f"{error}. {rule}") from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise Fatal(f"reset returned no info, as in the old Gym. {rule}")
        self._bounds = Bounds(self._env.observation_space)
        return self._view(result[0], 0.0, result[1], is_over=False)

    def step(self, actions: Mapping[str, Any]) -> tuple[View, Array, dict[str, Any]]:
        result = self._env.step(actions[GROUP][0, 0])
        count = len(result) if isinstance(result, tuple) else 1
        if count != 5:
            raise Fatal(
                f"step returned {count} values{', as in the old Gym' if count == 4 else ''}. "
                "Return five: observation, reward, terminated, truncated, info."
            )
        observation, reward, terminated, truncated, info = result
        if not _is_number(reward):
            raise Fatal(f"the reward is {reward!r}. It must be one finite number.")
        if not isinstance(info, dict):
            raise Fatal(f"info is {info!r}. It must be a dict.")
        for key in self._logged_keys:
            if key in info and not _is_number(info[key]):
                raise Fatal(f"env.log_info names '{key}', which is {info[key]!r} and no number.")
        return (
            self._view(observation, float(reward), info, bool(terminated)),
            np.array([bool(terminated or truncated)]),
            info,
        )

    def _view(self, observation: Any, reward: float, info: dict[str, Any], is_over: bool) -> View:
        observations, masks = _in_a_slot(self._bounds, observation), None
        if not is_over and (self._masked or not self.offers_mask):
            method = method_of(self._env)
            self.offers_mask |= (given := offered_mask(method, observation, info)) is not None
            size = mask_size_of(self._env.action_space) if self._masked else 0
            if size and self.offers_mask:
                masks = np.zeros(size, bool) if given is None else mask_row(given, size)
        present, rewards = np.ones((1, 1), bool), np.full((1, 1), reward)
        in_a_slot = None if masks is None else masks[None, None]
        return {GROUP: Agents(present, observations, rewards, masks=in_a_slot)}

    def close(self) -> None:
        self._env.close()  # type: ignore[no-untyped-call]


def _in_a_slot(bounds: Bounds, value: Any) -> Any:
    if not bounds.parts:
        return np.array(value)[None, None]
    return {key: _in_a_slot(part, member(bounds, value, key)) for key, part in bounds.parts.items()}


def member(bounds: Bounds, value: Any, key: Any) -> Any:
    """One part of an observation of a Dict or a Tuple."""
    try:
        return value[key]
    except (KeyError, IndexError, TypeError):
        raise Fatal(f"{bounds.parts[key].name} is missing. The space is {bounds.space}.") from None


def _is_number(value: Any) -> bool:
    is_scalar_array = isinstance(value, np.ndarray) and value.shape == ()
    return is_scalar_array or isinstance(value, numbers.Real | np.bool_)
