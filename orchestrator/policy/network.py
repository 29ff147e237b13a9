"""A trained network as plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator.policy.layout import Array

Head = Literal["categorical", "q_values", "gaussian", "squashed_gaussian", "deterministic"]
"""What the actor's outputs are: logits, action values, a mean, a mean before tanh, the action."""

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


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


def runner(layers: Sequence[Layer]) -> Callable[[Array], Array]:
    """The function that the layers compute.

    Dense layers run in float64, so that an action does not depend on the size of its batch.
    """
    if is_convolutional(layers):
        from orchestrator.policy.onnx_graph import convolutional_runner

        return convolutional_runner(layers)
    steps = [(x.weight.T.astype(np.float64), x.bias, ACTIVATIONS[x.activation]) for x in layers]

    def run(values: Array) -> Array:
        for weight, bias, activation in steps:
            values = activation(values @ weight + bias)
        return values

    return run
