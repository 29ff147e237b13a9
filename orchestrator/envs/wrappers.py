"""The wrappers that act on a single env. Frame stacks and normalisers belong to the policy."""

import functools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from orchestrator.envs.scorekeeping import Env, Scorekeeper, Step, Tally
from orchestrator.roles.task import Wrappers
from orchestrator.support.errors import UserError
from orchestrator.support.installed import require
from orchestrator.support.names import locate
from orchestrator.support.pickling import renaming
from orchestrator.support.typed import TARGET


def needs_single_envs(settings: Wrappers) -> bool:
    return bool(
        settings.custom
        or settings.render_observation
        or settings.sticky_actions
        or settings.max_and_skip > 1
        or settings.resize
        or settings.grayscale
        or settings.dtype
    )


def wrap(env: Env, settings: Wrappers) -> Env:
    tally = _tally_beneath_lives(env)
    if settings.max_episode_steps:
        env = wrappers.TimeLimit(env, settings.max_episode_steps)
    if settings.custom and tally is None:
        env = tally = Tally(env)
    env = functools.reduce(_custom, settings.custom, env)
    if settings.render_observation:
        if env.render_mode != "rgb_array":
            raise UserError(
                "env.wrappers.render_observation needs an env that renders as 'rgb_array', and "
                f"this one's render_mode is {env.render_mode!r}."
            )
        env = wrappers.AddRenderObservation(env)
    if settings.sticky_actions:
        env = wrappers.StickyAction(env, settings.sticky_actions)
    if settings.max_and_skip > 1:
        _needs_box(env, "max_and_skip")
        env = MaxAndSkip(env, settings.max_and_skip)
    if settings.resize:
        _needs_image(env, "resize", colour=False)
        require("cv2", "images", "env.wrappers.resize")
        env = wrappers.ResizeObservation(env, settings.resize)
    if settings.grayscale:
        _needs_image(env, "grayscale", colour=True)
        env = wrappers.GrayscaleObservation(env)
    if settings.dtype:
        _needs_box(env, "dtype")
        try:
            env = wrappers.DtypeObservation(env, np.dtype(settings.dtype).type)
        except ValueError as error:
            raise UserError(
                f"env.wrappers.dtype={settings.dtype} cannot hold {env.observation_space}. "
                "Choose a wider type."
            ) from error
    return env if tally is None else Scorekeeper(env, tally)


def layers(env: Any) -> Iterator[Any]:
    """A plain or vector env and all that it wraps, outermost first."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)


def _tally_beneath_lives(env: Env) -> Tally | None:
    """Insert a `Tally` beneath a wrapper that ends episodes at a lost life, if the env has one.

    That wrapper is found by name, because SB3, RLlib and CleanRL each have their own class. Other
    wrappers that the env comes with count as part of the env.
    """
    for layer in reversed(list(layers(env))[:-1]):
        if type(layer).__name__ == "EpisodicLifeEnv" or vars(layer).get("terminal_on_life_loss"):
            layer.env = tally = Tally(layer.env)
            return tally
    return None


def _custom(env: Env, settings: dict[str, Any]) -> Env:
    if TARGET not in settings:
        raise UserError(
            f"env.wrappers.custom has {settings}, with no {TARGET}. Write "
            f"env.wrappers.custom='[{{{TARGET}:my_module.MyWrapper,scale:2}}]'."
        )
    arguments = {key: value for key, value in settings.items() if key != TARGET}
    wrapper = locate(settings[TARGET])
    try:
        wrapped: Env = wrapper(env, **arguments)
    except Exception as error:
        raise UserError(f"env.wrappers.custom: {settings[TARGET]} raised {error!r}.") from error
    return wrapped


def _needs_box(env: Env, key: str) -> None:
    if not isinstance(env.observation_space, gym.spaces.Box):
        raise UserError(
            f"env.wrappers.{key} needs a Box observation, and this env has {env.observation_space}."
        )


def _needs_image(env: Env, key: str, colour: bool) -> None:
    space = env.observation_space
    shape = space.shape or ()
    fits = shape[2:] == (3,) if colour else len(shape) in (2, 3)
    if not (fits and isinstance(space, gym.spaces.Box) and space.dtype == np.uint8):
        raise UserError(
            f"env.wrappers.{key} needs {'an RGB' if colour else 'an'} image of uint8, and this env "
            f"has {space}. To learn from its picture, add env.wrappers.render_observation=true."
        )


class MaxAndSkip(gym.Wrapper[Any, Any, Any, Any]):
    """Replaces Gymnasium's wrapper, which gives stale frames when an episode ends inside a skip."""

    __setstate__ = renaming("_skip", "skip")

    def __init__(self, env: Env, skip: int) -> None:
        super().__init__(env)
        self.skip = skip

    def step(self, action: Any) -> Step:
        frames, total = [], 0.0
        for _ in range(self.skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            frames.append(np.array(observation))
            total += float(reward)
            if terminated or truncated:
                break
        return np.max(frames[-2:], axis=0), total, terminated, truncated, info
