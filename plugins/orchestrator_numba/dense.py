"""A network of dense layers in one block of memory, and its forward and backward passes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_numba.activations import NAMES, activate
from orchestrator_numba.compiling import compiled
from orchestrator_numba.products import LANES, Floats, multiply

CHUNK = 64
"""Rows that pass through all the layers together, so that their values stay in the cache."""
_LAYER = np.dtype(
    [(name, np.int64) for name in ("inputs", "outputs")]
    + [(name, np.int64) for name in ("stride", "width")]  # the same, padded to whole vectors
    + [(name, np.int64) for name in ("weights", "transposed", "source", "values", "slopes")]
)
"""The last five fields are offsets into the memory. `weights` has a row for each input, and then a
row of biases."""


class Dense(NamedTuple):
    """The memory begins with four blocks of `size`: parameters, gradients and Adam's moments."""

    memory: Floats
    layers: NDArray[np.void]
    size: int
    extra: int
    """Where the parameters begin that belong to no layer."""
    scratch: int
    zeros: int
    """Where a row of zeros begins. A 1 stands before it."""
    activation: int

    @classmethod
    def sized(cls, sizes: Sequence[int], activation: str, extras: int = 0) -> "Dense":
        layers, used = np.zeros(len(sizes) - 1, _LAYER), 0

        def take(count: int) -> int:
            nonlocal used
            used += _padded(count, 2 * LANES)
            return used - _padded(count, 2 * LANES)

        for layer, (inputs, outputs) in zip(layers, pairwise(sizes), strict=True):
            layer["inputs"], layer["outputs"] = inputs, outputs
            layer["stride"], layer["width"] = _padded(inputs), _padded(outputs)
            layer["weights"] = take((inputs + 1) * _padded(outputs))
        extra = take(extras)
        size, used = used, 4 * used
        source = take(CHUNK * _padded(sizes[0]))
        for layer in layers:
            layer["transposed"] = take(int(layer["outputs"] * layer["stride"]))
            layer["values"], layer["slopes"] = (take(CHUNK * int(layer["width"])) for _ in "ab")
            layer["source"], source = source, int(layer["values"])
        widest = _padded(max(sizes))
        scratch, _, zeros = take(CHUNK * widest), take(1), take(widest)
        # A vector that straddles two lines of the cache takes twice as long to load.
        spare = np.zeros(used + 16, np.float32)
        memory = spare[-spare.ctypes.data % 64 // 4 :][:used]
        memory[zeros - 1] = 1
        return cls(memory, layers, size, extra, scratch, zeros, NAMES.index(activation))

    def arrays(self, block: int = 0) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weights, as `[output, input]`, and biases, in one block."""
        views = []
        for layer in self.layers:
            rows, width = int(layer["inputs"]) + 1, int(layer["width"])
            own = self.memory[block * self.size + int(layer["weights"]) :][: rows * width]
            matrix = own.reshape(rows, width)[:, : layer["outputs"]]
            views.append((matrix[:-1].T, matrix[-1]))
        return views


def _padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


@compiled
def forward(net: Dense, inputs: Floats, rows: NDArray[np.int64]) -> None:
    """Pass these rows of `inputs`, at most a `CHUNK`, into the last layer's `values`."""
    memory, count = net.memory, len(rows)
    layer: Any = net.layers[0]
    for index in range(count):
        given, own = inputs[rows[index]], memory[layer.source + index * layer.stride :]
        for column in range(layer.inputs):
            own[column] = given[column]
    for number in range(len(net.layers)):
        layer = net.layers[number]
        width, end = layer.width, count * layer.width
        biases = layer.weights + layer.inputs * width, 0, 1
        left, right = (layer.source, layer.stride, 1), (layer.weights, width, 1)
        multiply(
            memory, (layer.values, width, 1), biases, left, right, (count, width, layer.inputs)
        )
        if number < len(net.layers) - 1:
            activate(net.activation, memory[layer.values :][:end], memory[layer.slopes :][:end])


@compiled
def clear_gradients(net: Dense) -> None:
    """Zero the gradients before a minibatch, and transpose the weights for `backward`."""
    memory = net.memory
    gradients = memory[net.size : 2 * net.size]
    for index in range(net.size):
        gradients[index] = 0
    for number in range(1, len(net.layers)):
        layer: Any = net.layers[number]
        for row in range(layer.outputs):
            own, weights = memory[layer.transposed + row * layer.stride :], memory[layer.weights :]
            for column in range(layer.inputs):
                own[column] = weights[np.uint64(column * layer.width + row)]


@compiled
def backward(net: Dense, count: int) -> None:
    """Add a chunk to the gradients. The last layer's `slopes` hold those of the loss."""
    memory = net.memory
    for number in range(len(net.layers) - 1, -1, -1):
        layer: Any = net.layers[number]
        width, stride = layer.width, layer.stride
        slopes, weights = (layer.slopes, width, 1), (net.size + layer.weights, width, 1)
        biases, ones = (weights[0] + layer.inputs * width, 0, 1), (net.zeros - 1, 0, 0)
        inputs = layer.source, 1, stride
        multiply(memory, weights, weights, inputs, slopes, (layer.inputs, width, count))
        multiply(memory, biases, biases, ones, slopes, (1, width, count))
        if number:
            result, zeros = (net.scratch, stride, 1), (net.zeros, 0, 1)
            transposed = layer.transposed, stride, 1
            multiply(memory, result, zeros, slopes, transposed, (count, stride, layer.outputs))
            before: Any = net.layers[number - 1]
            earlier, passed = memory[before.slopes :], memory[net.scratch :]
            for index in range(count * stride):
                earlier[index] *= passed[index]
