"""One episode of any traffic scene, as much as is needed to draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

SAMPLE = np.dtype(
    [
        ("frame", "<i4"),
        ("vehicle", "<i4"),
        ("automated", "?"),
        *((name, "<f4") for name in ("x", "y", "speed", "along")),
    ]
)
"""One vehicle in one frame. `along` is metres along the road that the space-time diagram follows,
and NaN off it."""


@dataclass
class Recording:
    """Add frames as the episode goes. SI units."""

    frame_seconds: float
    lanes: Sequence[NDArray[Any]]
    """Centre lines, each of shape `[points, 2]`."""
    signals: NDArray[Any] = field(default_factory=lambda: np.empty((0, 3)))
    """The x, y and `along` of each stop line that has a light."""
    warm_up_seconds: float = 0.0
    """When control began."""
    frames: list[NDArray[Any]] = field(default_factory=list)
    lights: list[str] = field(default_factory=list)
    """For each frame a letter per signal, as SUMO has them: r, y, g or G."""
    title: str = ""
    scenario: dict[str, bytes] = field(default_factory=dict)
    """From SUMO alone, and not saved: the files that play the episode again, by suffix."""

    def add(
        self,
        vehicle: ArrayLike,
        automated: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        speed: ArrayLike,
        along: ArrayLike,
        lights: str = "",
    ) -> None:
        """The next frame. `vehicle` holds a number for each, which no other vehicle ever has."""
        frame = np.empty(np.size(vehicle), SAMPLE)
        columns = (len(self.frames), vehicle, automated, x, y, speed, along)
        for name, values in zip(SAMPLE.names or (), columns, strict=True):
            frame[name] = values
        self.frames.append(frame)
        self.lights.append(lights)

    @property
    def samples(self) -> NDArray[Any]:
        return np.concatenate([np.empty(0, SAMPLE), *self.frames])
