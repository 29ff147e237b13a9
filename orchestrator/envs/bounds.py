"""Finds the value that puts an observation outside its space."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from orchestrator.policy.layout import Array


class Bounds:
    """The limits of a space, ready to be checked on every batch of a run."""

    def __init__(self, space: gym.Space[Any], name: str = "observation") -> None:
        self.name, self.space = name, space
        self.parts: dict[Any, Bounds] = {}
        low: Any = 0
        high: Any = 1
        if isinstance(space, spaces.Dict | spaces.Tuple):
            items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            self.parts = {key: Bounds(part, f"{name}[{key!r}]") for key, part in items}
        elif isinstance(space, spaces.Box):
            low, high = space.low, space.high
            if low.dtype.kind == "f":  # Finite limits leave infinity outside.
                low, high = np.nan_to_num(low), np.nan_to_num(high)
        elif isinstance(space, spaces.Discrete):
            low, high = space.start, int(space.start) + int(space.n) - 1
        elif isinstance(space, spaces.MultiDiscrete):
            low, high = space.start, space.start + space.nvec - 1
        self.low: Array = np.broadcast_to(low, space.shape or ()).copy()
        self.high: Array = np.broadcast_to(high, space.shape or ()).copy()

    def fault(self, batch: Any) -> str | None:
        """The first value of the batch that is outside, in words."""
        if self.parts:
            faults = (part.fault(batch[key]) for key, part in self.parts.items())
            return next((fault for fault in faults if fault), None)
        inside = (batch >= self.low) & (batch <= self.high)
        if np.count_nonzero(inside) == inside.size:  # quicker than `all` on a small batch
            return None
        finite = np.isfinite(batch)
        row, *index = np.argwhere(~inside if finite.all() else ~finite)[0].tolist()
        value, low, high = batch[row, *index], self.low[*index], self.high[*index]
        where = self.name + (str(index) if index else "")
        if not np.isfinite(value):
            return f"{where} is {'NaN' if np.isnan(value) else value}"
        if value < low:
            return f"{where} is {value!s}, below its lower bound {low!s}"
        return f"{where} is {value!s}, above its upper bound {high!s}"

    def is_finite(self, batch: Any) -> bool:
        if self.parts:
            return all(part.is_finite(batch[key]) for key, part in self.parts.items())
        return bool(np.isfinite(batch).all())

    def clip(self, batch: Any) -> Any:
        if not self.parts:
            return np.clip(batch, self.low, self.high)
        clipped = {key: part.clip(batch[key]) for key, part in self.parts.items()}
        return clipped if isinstance(self.space, spaces.Dict) else tuple(clipped.values())
