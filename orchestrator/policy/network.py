"""A trained network as plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator.policy.layout import Array

Head = Literal["categorical", "q_values", "gaussian", "squashed_gaussian", "deterministic"]
"""What the actor's outputs are: logits, action values, a mean, a mean before tanh, the action."""


@dataclass(frozen=True)
class Layer:
    """Dense, with weight (out, in), or an unpadded convolution with (out, in, height, width)."""

    weight: Array
    bias: Array
    activation: str = "none"
    stride: int = 1


@dataclass(frozen=True)
class Network:
    head: Head
    actor: Sequence[Layer]
    critic: Sequence[Layer] = ()
    """A state's value. Under the heads of SAC and TD3 it reads the action after the observation."""
    log_std: Layer | None = None
    """A Gaussian's log deviation, from the inputs of the actor's last layer."""
    live: Callable[[Array], Array] | None = field(default=None, compare=False)
    """The library's own best actions for preprocessed observations, to check these arrays by."""

    def named_layers(self) -> Iterator[tuple[str, Layer]]:
        yield from ((f"actor.{index}", layer) for index, layer in enumerate(self.actor))
        yield from ((f"critic.{index}", layer) for index, layer in enumerate(self.critic))
        if self.log_std is not None:
            yield "log_std.0", self.log_std

    def is_finite(self) -> bool:
        layers = [layer for _, layer in self.named_layers()]
        return all(np.isfinite(x.weight).all() and np.isfinite(x.bias).all() for x in layers)


def is_convolutional(layers: Sequence[Layer]) -> bool:
    return bool(layers) and layers[0].weight.ndim == 4
