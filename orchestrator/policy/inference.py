"""Runs a network's layers: dense ones on NumPy, and convolutions and encoders on onnxruntime."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.network import Encoder, Layer, is_convolutional


def _gelu(values: Array) -> Array:
    from scipy.special import ndtr

    return np.asarray(values * ndtr(values))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda x: x,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": _gelu,
    "clip_2": lambda x: np.clip(x, -2, 2),  # on the mean of SAC with gSDE
}


def runner(layers: Sequence[Layer]) -> Callable[[Array], Array]:
    """The function that the layers compute.

    Dense layers run in float64, so that an action does not depend on the size of its batch.
    """
    if is_convolutional(layers):
        from orchestrator.policy.onnx_graph import convolutional_runner

        return convolutional_runner(layers)
    steps = [
        (x.weight.T.astype(np.float64), x.bias.astype(np.float64), ACTIVATIONS[x.activation])
        for x in layers
    ]

    def run(values: Array) -> Array:
        for weight, bias, activation in steps:
            values = values @ weight
            values += bias
            values = activation(values)
        return values

    return run


def encoder_runner(encoder: Encoder | None) -> Callable[[Array, Any], tuple[Array, Any]]:
    """The function from inputs and memory to features and the next memory."""
    if encoder is None:
        return lambda inputs, memory: (inputs, memory)
    from orchestrator.policy.onnx_graph import graph_runner

    return graph_runner(encoder)
