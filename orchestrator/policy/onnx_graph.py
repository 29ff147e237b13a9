"""Layers as an ONNX graph, and onnxruntime to run it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from orchestrator.policy.layout import Array
from orchestrator.policy.network import Encoder, Layer, Network
from orchestrator.support.errors import UserError

OPSET = 17
"""Old enough for the runtimes that people deploy on."""
_OPERATORS = {"tanh": "Tanh", "relu": "Relu", "leaky_relu": "LeakyRelu", "elu": "Elu"}


class Graph:
    """Nodes are added one at a time. A string is a value in the graph; all else is a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int | None]) -> str:
        self._inputs.append(_value(name, dtype, shape))
        return name

    def output(self, name: str, source: str, dtype: Any, shape: Sequence[int | None]) -> None:
        self._nodes.append(helper.make_node("Identity", [source], [name]))
        self._outputs.append(_value(name, dtype, shape))

    def constant(self, values: Any, name: str | None = None) -> str:
        name = name or f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        result = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def layers(self, value: str, layers: Sequence[Layer], name: str, first: int = 0) -> str:
        for index, layer in enumerate(layers, first):
            weight = self.constant(layer.weight.astype(np.float32), f"{name}.{index}.weight")
            bias = self.constant(layer.bias.astype(np.float32), f"{name}.{index}.bias")
            if layer.weight.ndim == 4:
                value = self.add("Conv", value, weight, bias, strides=[layer.stride] * 2)
            else:
                value = self.add("Gemm", self.add("Flatten", value), weight, bias, transB=1)
            if layer.activation == "silu":
                value = self.add("Mul", value, self.add("Sigmoid", value))
            elif layer.activation == "gelu":
                twice = self.add("Erf", self.add("Mul", value, np.float32(0.5**0.5)))
                twice = self.add("Mul", value, self.add("Add", twice, np.float32(1)))
                value = self.add("Mul", twice, np.float32(0.5))
            elif layer.activation == "clip_2":
                value = self.add("Clip", value, np.float32(-2), np.float32(2))
            elif layer.activation != "none":
                value = self.add(_OPERATORS[layer.activation], value)
        return value

    def encoder(self, encoder: Encoder, inputs: str, memory: str | None) -> list[str]:
        """Its features, and its next memory if it has any."""
        own = onnx.load_model_from_string(encoder.graph).graph
        _check_self_contained(own)
        own, given = compose.add_prefix_graph(own, "encoder."), {"inputs": inputs, "memory": memory}
        for value in own.input:
            if (name := value.name.removeprefix("encoder.")) in given:
                self._nodes.append(helper.make_node("Identity", [str(given[name])], [value.name]))
            else:
                self.constant(encoder.weights[name], value.name)
        self._nodes += own.node
        self._constants += own.initializer
        return [value.name for value in own.output]

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "policy", self._inputs, self._outputs, self._constants
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def _check_self_contained(message: Any) -> None:
    """Refuse a graph that reads files or uses custom operators, since it may be someone else's."""
    if isinstance(message, onnx.TensorProto) and message.data_location != message.DEFAULT:
        raise UserError("The policy's encoder names a file, and a stored policy may read none.")
    if isinstance(message, onnx.NodeProto) and message.domain not in ("", "ai.onnx"):
        raise UserError(f"The encoder uses {message.op_type}, which is no standard ONNX operator.")
    for described, value in message.ListFields():
        if described.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                _check_self_contained(item)


def _value(name: str, dtype: Any, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])


def session(model: onnx.ModelProto) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised too.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def convolutional_runner(layers: Sequence[Layer]) -> Callable[[Array], Array]:
    graph = Graph()
    images = graph.input("images", np.float32, [None] * 3)
    graph.output("outputs", graph.layers(images, layers, "layer"), np.float32, [None])
    runtime = session(graph.model())
    return lambda batch: runtime.run(None, {images: batch})[0].astype(np.float64)


def graph_runner(encoder: Encoder) -> Callable[[Array, Any], tuple[Array, Any]]:
    graph, size = Graph(), encoder.memory_size
    axes = onnx.load_model_from_string(encoder.graph).graph.input[0].type.tensor_type.shape.dim
    inputs = graph.input("inputs", np.float32, [axis.dim_value for axis in axes[1:]])
    memory = graph.input("memory", np.float32, [size]) if size else None
    for index, value in enumerate(graph.encoder(encoder, inputs, memory)):
        graph.output(f"output{index}", value, np.float32, [None])
    runtime = session(graph.model())

    def run(batch: Array, carried: Any) -> tuple[Array, Any]:
        feed = {inputs: np.asarray(batch, np.float32)} | ({memory: carried} if memory else {})
        features, *rest = runtime.run(None, feed)
        return features.astype(np.float64), rest[0] if size else carried

    return run


def network_model(network: Network, shape: Sequence[int]) -> onnx.ModelProto:
    """The whole network, from preprocessed observations to its raw outputs."""
    graph = Graph()
    inputs = graph.input("inputs", np.float32, shape)
    hidden = graph.layers(inputs, network.actor[:-1], "actor")
    outputs = {"actor": graph.layers(hidden, network.actor[-1:], "actor", len(network.actor) - 1)}
    if network.critic:
        outputs["critic"] = graph.layers(inputs, network.critic, "critic")
    if network.log_std is not None:
        outputs["log_std"] = graph.layers(hidden, [network.log_std], "log_std")
    for name, value in outputs.items():
        graph.output(name, value, np.float32, [None])
    return graph.model()


def read_weights(path: Path) -> dict[str, Array]:
    """Only the arrays are read. The graph is not run, nor are files that it names opened."""
    tensors = onnx.load_model_from_string(path.read_bytes()).graph.initializer
    return {x.name: numpy_helper.to_array(x) for x in tensors if x.data_location == x.DEFAULT}
