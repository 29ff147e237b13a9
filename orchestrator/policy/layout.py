"""How an env's observations and actions map to the arrays that a network handles.

A layout is JSON, so a saved policy needs no Gymnasium. `envs/spaces.py` makes it from a space.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Layout = Mapping[str, Any]
"""`kind` is one of:
box (shape), image (shape, channels_first, scale, dtype), discrete (shape, counts, starts),
tuple or dict (keys, parts). An action's box also has low, high and dtype, and its discrete may have
masked. An observation's box or discrete may have clip (lows, highs). A picture of uint8, as a box
or an image, may have gain, a factor that brings its range to the one that networks learn well from.
"""


def parts(
    layout: Layout, batch: Any, name: str = "observation"
) -> Iterator[tuple[str, Layout, Any]]:
    """Each array of a nested observation, with its name and layout. `batch` may be None."""
    if "parts" not in layout:
        yield name, layout, batch
        return
    for key, part in zip(layout["keys"], layout["parts"], strict=True):
        yield from parts(part, None if batch is None else batch[key], f"{name}.{key}")


def from_parts(layout: Layout, arrays: Mapping[str, Any], name: str = "observation") -> Any:
    """Undo `parts`: build the nested observation from its arrays by name."""
    if "parts" not in layout:
        return np.asarray(arrays[name])
    pairs = zip(layout["keys"], layout["parts"], strict=True)
    members = {key: from_parts(part, arrays, f"{name}.{key}") for key, part in pairs}
    return members if layout["kind"] == "dict" else tuple(members.values())


def with_gains_of(other: Layout, layout: Layout) -> Layout:
    """`layout`, without its gains if `other` has none.

    Weights that were trained with `other` need their inputs scaled as they were then.
    """
    if any("gain" in part for _, part, _ in parts(other, None)):
        return layout
    if "parts" in layout:
        return {**layout, "parts": [with_gains_of(other, part) for part in layout["parts"]]}
    return {key: value for key, value in layout.items() if key != "gain"}


def encoded_shape(layout: Layout) -> tuple[int, ...]:
    if layout["kind"] == "image":
        shape = tuple(layout["shape"])
        if len(shape) == 2:
            return (1, *shape)
        return shape if layout["channels_first"] else (shape[2], *shape[:2])
    sizes = (
        sum(part["counts"]) if part["kind"] == "discrete" else math.prod(part["shape"])
        for _, part, _ in parts(layout, None)
    )
    return (sum(sizes),)


def encode(layout: Layout, batch: Any) -> Array:
    """Images with channels first; all else as one float32 row, with discrete values one-hot."""
    if layout["kind"] == "image":
        images = np.asarray(batch)
        if images.ndim == 3:
            images = images[:, None]
        elif not layout["channels_first"]:
            images = images.transpose(0, 3, 1, 2)
        if "gain" in layout:
            images = np.minimum(images * np.float32(layout["gain"]), 255)
        if layout["dtype"] == "uint8":
            return images.astype(np.uint8, order="C")
        return images.astype(np.float32, order="C") / np.float32(layout["scale"])
    if "parts" not in layout:
        return _columns(layout, np.asarray(batch))
    columns = [_columns(part, np.asarray(values)) for _, part, values in parts(layout, batch)]
    return np.concatenate(columns, axis=1)


def _columns(layout: Layout, values: Array) -> Array:
    rows = values.reshape(len(values), -1)
    if "clip" in layout:
        rows = np.clip(rows, *layout["clip"])
    if layout["kind"] != "discrete":
        rows = rows.astype(np.float32)
        return rows * np.float32(layout["gain"]) if "gain" in layout else rows
    sources, matches = one_hot_plan(layout)
    return np.asarray(rows[:, sources] == matches, np.float32)


def one_hot_plan(layout: Layout) -> tuple[Array, Array]:
    """For each one-hot column, the index of the value it reads and the value that lights it."""
    counts = layout["counts"]
    matches = [
        np.arange(count) + start for count, start in zip(counts, layout["starts"], strict=True)
    ]
    return np.repeat(np.arange(len(counts)), counts), np.concatenate(matches)


def mask_size(actions: Layout) -> int:
    """An action mask has an entry for each choice of each part of the action."""
    return sum(actions["counts"]) if actions.get("masked") else 0


def with_masks(inputs: Array, masks: Array | None) -> Array:
    """The inputs as a backend gets them: with masks, each row is flat and ends in its mask."""
    if masks is None:
        return inputs
    return np.hstack([inputs.reshape(len(inputs), -1), masks.astype(inputs.dtype)])


class ActionDecoder:
    """From a network's actions (from 0, or from -1 to 1) to the env's own."""

    def __init__(self, layout: Layout) -> None:
        self._shape, self._dtype = tuple(layout["shape"]), np.dtype(layout["dtype"])
        self.is_box = layout["kind"] == "box"
        if self.is_box:
            self.low, self.high = np.array(layout["low"]), np.array(layout["high"])
            self._half = (self.high - self.low) / 2
        else:
            self.starts = np.array(layout["starts"])

    def __call__(self, actions: Array) -> Array:
        rows = np.asarray(actions).reshape(len(actions), -1)
        if self.is_box:
            scaled = self.low + (rows + 1.0) * self._half
            rows = np.minimum(np.maximum(scaled, self.low), self.high)
        else:
            rows = rows + self.starts
        return np.asarray(rows, self._dtype).reshape(len(rows), *self._shape)
