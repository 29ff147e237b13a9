"""Gymnasium spaces as layouts, and as the spaces that a backend is given."""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from orchestrator.envs.bounds import Bounds
from orchestrator.policy.layout import Layout, mask_size
from orchestrator.policy.preprocessing import Moments, Preprocessing
from orchestrator.roles.task import Task
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError

SMALLEST_IMAGE = 36
"""Pixels a side that the convolutions need. Anything smaller is read as a vector."""
MAX_INPUTS = 1_000_000


def _discrete(space: gym.Space[Any]) -> Layout | None:
    counts: Any
    starts: Any
    if isinstance(space, spaces.Discrete):
        counts, starts = space.n, space.start
    elif isinstance(space, spaces.MultiDiscrete):
        counts, starts = space.nvec, space.start
    elif isinstance(space, spaces.MultiBinary):
        counts, starts = np.full(space.shape, 2), np.zeros(space.shape, int)
    else:
        return None
    return {
        "kind": "discrete",
        "shape": list(space.shape or ()),
        "dtype": str(space.dtype),
        "counts": np.ravel(counts).tolist(),
        "starts": np.ravel(starts).tolist(),
    }


def image_layout(space: spaces.Box) -> Layout | None:
    shape = space.shape
    channels_first = len(shape) == 3 and shape[0] < shape[2]
    sides = shape[1:] if channels_first else shape[:2]
    if len(shape) not in (2, 3) or min(sides) < SMALLEST_IMAGE:
        return None
    high = float(space.high.max())
    return {
        "kind": "image",
        "shape": list(shape),
        "dtype": str(space.dtype),
        "channels_first": channels_first,
        "scale": high if 0 < high <= 65_535 else 1.0,
        # Networks divide bytes by 255, which would leave next to nothing of a grid of 0 and 1.
        **({"gain": 255 // int(high)} if space.dtype == np.uint8 and 0 < high < 128 else {}),
    }


def is_picture(space: gym.Space[Any]) -> bool:
    """Whether SB3 would take it for an image, and so divide it by 255 for any network."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return False
    return len(space.shape) == 3 and bool((space.high == 255).all())


def _limits(space: gym.Space[Any], clip: bool) -> dict[str, Any]:
    """The bounds to store in a layout, so that a deployed policy clips as the scored one did."""
    if not clip:
        return {}
    bounds = Bounds(space)
    return {"clip": [bounds.low.ravel().tolist(), bounds.high.ravel().tolist()]}


def _check_part(space: Any, key: Any) -> None:
    """Refuse a part of a Dict that no network reads, such as text, and say how to leave it out."""
    if isinstance(space, spaces.Dict) and not _is_supported(space[key]):
        kept = [name for name, part in space.items() if _is_supported(part)]
        wrapper = f"_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{','.join(kept)}]"
        raise UserError(
            f"The observation's '{key}' is a {type(space[key]).__name__}, which no network here "
            f"reads. To learn without it, add 'env.wrappers.custom=[{{{wrapper}}}]'."
        )


def _is_supported(space: gym.Space[Any]) -> bool:
    return isinstance(space, spaces.Box | spaces.Dict | spaces.Tuple) or bool(_discrete(space))


def observation_layout(space: gym.Space[Any], clip: bool = False, nested: bool = False) -> Layout:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        image = image_layout(space) if isinstance(space, spaces.Box) and not nested else None
        box: dict[str, Any] = {"kind": "box", "shape": list(space.shape), "dtype": str(space.dtype)}
        if is_picture(space):
            box["gain"] = 1 / 255
        return image or box | _limits(space, clip)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = list(space.spaces if isinstance(space, spaces.Dict) else range(len(space)))
        for key in keys:
            _check_part(space, key)
        return {
            "kind": "dict" if isinstance(space, spaces.Dict) else "tuple",
            "keys": keys,
            "parts": [observation_layout(space[key], clip, nested=True) for key in keys],  # type: ignore[index]
        }
    if layout := _discrete(space):
        return {**layout, **_limits(space, clip)}
    raise UserError(
        f"The observation space {space} is not supported. Use Box, Discrete, MultiDiscrete, "
        "MultiBinary, or a Tuple or Dict of them."
    )


def action_layout(space: gym.Space[Any], masked: bool = False) -> Layout:
    if layout := _discrete(space):
        return {**layout, "masked": True} if masked else layout
    if isinstance(space, spaces.Box) and space.is_bounded() and space.low.dtype.kind == "f":
        return {
            "kind": "box",
            "shape": list(space.shape),
            "dtype": str(space.dtype),
            "low": space.low.ravel().tolist(),
            "high": space.high.ravel().tolist(),
        }
    raise UserError(
        f"The action space {space} is not supported. Use Discrete, MultiDiscrete, MultiBinary, "
        "or a Box of floats with finite bounds."
    )


def training_preprocessing(task: Task, space: gym.Space[Any]) -> Preprocessing:
    """What the task's wrappers ask for, before anything has been seen."""
    layout = observation_layout(space, task.out_of_bounds == "clip")
    preprocessing = Preprocessing(layout, task.wrappers.frame_stack)
    if task.wrappers.normalize_observation:
        preprocessing.moments = Moments.empty(preprocessing.shape)
    return preprocessing


def backend_spaces(preprocessing: Preprocessing, actions: Layout) -> Spaces:
    shape = preprocessing.shape
    if math.prod(shape) > MAX_INPUTS:
        raise UserError(
            f"An observation has {math.prod(shape):,} values once it is encoded and stacked; the "
            f"limit is {MAX_INPUTS:,}. Use env.wrappers.resize or fewer stacked frames."
        )
    if size := mask_size(actions):
        shape = (math.prod(shape) + size,)
    if preprocessing.gives_bytes:
        observation = spaces.Box(0, 255, shape, np.uint8)
    else:
        observation = spaces.Box(-np.inf, np.inf, shape, np.float32)
    if actions["kind"] == "box":
        return Spaces(observation, spaces.Box(-1, 1, (len(actions["low"]),), np.float32))
    counts = actions["counts"]
    discrete = spaces.MultiDiscrete(counts) if actions["shape"] else spaces.Discrete(counts[0])
    return Spaces(observation, discrete, mask_size=size)


def training_spaces(task: Task, observations: gym.Space[Any], actions: gym.Space[Any]) -> Spaces:
    preprocessing = training_preprocessing(task, observations)
    return replace(
        backend_spaces(preprocessing, action_layout(actions, task.action_mask)),
        original=observations,
        preprocessing=preprocessing,
        has_nested_image=not isinstance(observations, spaces.Box) and _has_image(observations),
    )


def _has_image(space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_image, space.values() if isinstance(space, spaces.Dict) else space))
    return isinstance(space, spaces.Box) and image_layout(space) is not None
