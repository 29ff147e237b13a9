"""From the arrays that a backend holds back to the observation's own form, as SB3 gives it.

A backend gets one flat row for a Dict, so that its buffers need no special case.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from orchestrator.envs.spaces import is_picture
from orchestrator.policy.layout import Layout, encoded_shape
from orchestrator.roles.trainer import Spaces

FORBIDDEN = -1e8
"""The logit or value given to a forbidden action. Minus infinity would make the entropy NaN."""


def split_masks(own: Spaces, observations: Tensor) -> tuple[Tensor, Tensor | None]:
    """The inputs as floats in their own shape, and which actions are allowed."""
    if not own.mask_size:
        return observations / 255 if observations.dtype == torch.uint8 else observations, None
    inputs = torch.unflatten(observations[..., : -own.mask_size], -1, own.input_shape)
    is_bytes = own.observation.dtype == np.uint8
    return inputs / 255 if is_bytes else inputs, observations[..., -own.mask_size :] > 0


def masked(outputs: Tensor, allowed: Tensor | None) -> Tensor:
    return outputs if allowed is None else outputs.masked_fill(~allowed, FORBIDDEN)


def has_channels_first(space: gym.Space[Any]) -> bool:
    return int(np.argmin(space.shape or ())) == 0


def encoder_space(space: gym.Space[Any], frames: int) -> gym.Space[Any]:
    """The space as an encoder sees it, with its frames stacked.

    Pictures get their channels first, and stack along them. All else stacks along its last axis.
    """
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, encoder_space(part, frames)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([encoder_space(part, frames) for part in space])
    if frames == 1 and not is_picture(space):
        return space
    box: Any = space if isinstance(space, spaces.Box) else _as_box(space)
    ends = np.atleast_1d(box.low), np.atleast_1d(box.high)
    if is_picture(space) and not has_channels_first(space):
        ends = np.moveaxis(ends[0], -1, 0), np.moveaxis(ends[1], -1, 0)
    low, high = (np.concatenate([end] * frames, 0 if is_picture(space) else -1) for end in ends)
    return spaces.Box(low, high, dtype=box.dtype)


def _as_box(space: gym.Space[Any]) -> spaces.Box:
    is_one_hot = not isinstance(space, spaces.MultiBinary)
    return spaces.Box(0, 1, (spaces.flatdim(space),) if is_one_hot else space.shape)


def unpack(own: Spaces, inputs: Tensor) -> Any:
    """Tensors that match `encoder_space`: pictures from 0 to 1, and discrete values one-hot."""
    assert own.preprocessing and own.original is not None
    layout, frames = own.preprocessing.layout, own.preprocessing.frame_stack
    if layout["kind"] != "image":
        return _part(own.original, layout, inputs.reshape(-1, frames, *encoded_shape(layout)))
    if is_picture(own.original):
        return inputs
    values = inputs.reshape(-1, frames, *encoded_shape(layout))
    if not layout["channels_first"]:
        values = values.permute(0, 1, 3, 4, 2)
    if own.preprocessing.moments is None:  # Undo the scaling for our own CNN.
        is_bytes = layout["dtype"] == "uint8"
        values = values * (255 / layout.get("gain", 1) if is_bytes else layout["scale"])
        values = values if np.dtype(layout["dtype"]).kind == "f" else values.round()
    return torch.cat(values.reshape(-1, frames, *layout["shape"]).unbind(1), -1)


def _part(space: Any, layout: Layout, columns: Tensor) -> Any:
    """`columns` has the axes rows, frames and values."""
    if "parts" in layout:
        widths = [_width(part) for part in layout["parts"]]
        named = zip(layout["keys"], layout["parts"], torch.split(columns, widths, 2), strict=True)
        parts = {key: _part(space[key], part, values) for key, part, values in named}
        return parts if layout["kind"] == "dict" else tuple(parts.values())
    if layout["kind"] == "discrete" or len(layout["shape"]) < 2:
        return columns.flatten(1)
    values = columns.reshape(-1, columns.shape[1], *layout["shape"])
    if not is_picture(space):
        return torch.cat(values.unbind(1), -1)
    return (values if has_channels_first(space) else values.permute(0, 1, 4, 2, 3)).flatten(1, 2)


def _width(layout: Layout) -> int:
    return math.prod(encoded_shape(layout))
