"""Made-up observations and masks, for checking that two forms of a policy agree."""

from typing import Any

import numpy as np

from orchestrator.policy.layout import Array, Layout, mask_size
from orchestrator.policy.policy import Policy


def made_up_observations(policy: Policy, rows: int, rng: np.random.Generator) -> Any:
    # An encoder may use a value as an index, and then only 0 is sure to be valid.
    floats = rng.random if policy.network.encoder else rng.standard_normal

    def part(layout: Layout) -> Any:
        if "parts" in layout:
            return {k: part(x) for k, x in zip(layout["keys"], layout["parts"], strict=True)}
        shape = (rows, *layout["shape"])
        values: Array
        if layout["kind"] == "discrete":
            counts = layout["counts"]
            values = rng.integers(counts, size=(rows, len(counts))) + np.array(layout["starts"])
        elif layout["kind"] == "image":
            values = rng.uniform(0, layout["scale"] + ("gain" in layout), shape)
        elif np.dtype(layout["dtype"]).kind == "f":
            values = floats(shape)
        else:
            values = rng.integers(2, size=shape)
        return values.reshape(shape).astype(layout["dtype"])

    return part(policy.preprocessing.layout)


def made_up_masks(policy: Policy, rows: int, rng: np.random.Generator) -> Array | None:
    if not mask_size(policy.action_layout):
        return None
    draws = [rng.random((rows, count)) for count in policy.action_layout["counts"]]
    return np.hstack([own >= own.max(1, keepdims=True) / 2 for own in draws])
