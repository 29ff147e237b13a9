"""Between the env and the network, always in this order: encode, stack frames, normalise."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from orchestrator.policy.layout import Array, Layout, encode, encoded_shape

CLIP = 10.0
"""Normalised observations and rewards stay within this many deviations."""


@dataclass(frozen=True)
class Moments:
    """Count, mean and variance of a stream. Two of them merge exactly (Chan et al., 1979)."""

    count: float
    mean: Array
    variance: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Self:
        return cls(0, np.zeros(shape), np.ones(shape))

    @classmethod
    def of(cls, batch: Array) -> Self:
        """The batch's moments. NumPy's `mean` and `var` are much slower on a small batch."""
        mean = np.add.reduce(batch, 0, np.float64) / len(batch)
        return cls(len(batch), mean, np.add.reduce(np.square(batch - mean), 0) / len(batch))

    def merged(self, other: "Moments") -> "Moments":
        if not other.count:
            return self
        share = other.count / (self.count + other.count)
        shift = other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(self.count + other.count, self.mean + share * shift, variance)

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.variance + 1e-8)


Statistics = tuple[Moments | None, Moments | None]
"""The moments of observations and of returns. Each is None unless it is normalised."""


@dataclass
class Preprocessing:
    layout: Layout
    frame_stack: int = 1
    moments: Moments | None = None
    """Statistics of the stacked observation, if it is normalised."""

    @property
    def shape(self) -> tuple[int, ...]:
        first, *rest = encoded_shape(self.layout)
        return (first * self.frame_stack, *rest)

    @property
    def gives_bytes(self) -> bool:
        is_bytes = self.layout["kind"] == "image" and self.layout["dtype"] == "uint8"
        return is_bytes and self.moments is None

    def stack(self, observations: Any, frames: Array | None, episode_starts: Array | None) -> Array:
        """The frames, oldest first, after these observations. A new episode repeats its first."""
        newest = encode(self.layout, observations)
        if self.frame_stack == 1:
            return newest
        repeats = (1, self.frame_stack) + (1,) * (newest.ndim - 2)
        if frames is None:
            return np.tile(newest, repeats)
        frames = np.concatenate([frames[:, newest.shape[1] :], newest], axis=1)
        if episode_starts is not None:
            frames[episode_starts] = np.tile(newest[episode_starts], repeats)
        return frames

    def normalise(self, frames: Array) -> Array:
        if self.moments is None:
            return frames
        scaled = (frames - self.moments.mean) / self.moments.deviation
        return np.asarray(np.minimum(np.maximum(scaled, -CLIP), CLIP), np.float32)
