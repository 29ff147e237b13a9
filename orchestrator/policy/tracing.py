"""Torch modules that are not plain layers, as an `Encoder`. Only a torch backend imports this."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import parse_args
from torch.onnx.utils import register_custom_op_symbolic

from orchestrator.policy.network import Encoder
from orchestrator.policy.onnx_graph import OPSET


class _Steps(nn.Module):
    """Applies modules in turn. An LSTM takes one step, with its hidden and cell state in a row."""

    def __init__(self, steps: Sequence[nn.Module]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)

    def forward(self, values: Tensor, memory: Tensor | None = None) -> tuple[Tensor, ...]:
        for step in self.steps:
            if isinstance(step, nn.LSTM) and memory is not None:
                rows = memory.reshape(-1, 2, step.num_layers, step.hidden_size).permute(1, 2, 0, 3)
                state = rows[0].contiguous(), rows[1].contiguous()
                outputs, state = step(values.unsqueeze(int(step.batch_first)), state)
                values = outputs.squeeze(int(step.batch_first))
                memory = torch.stack(state).permute(2, 0, 1, 3).flatten(1)
            else:
                values = step(values)
        return (values,) if memory is None else (values, memory)


@contextlib.contextmanager
def evaluating(*modules: nn.Module) -> Iterator[None]:
    """Put the modules in eval mode, and restore their modes and torch's random state afterwards."""
    modes = {part: part.training for module in modules for part in module.modules()}
    try:
        with torch.random.fork_rng(devices=[]):
            for part in modes:
                part.training = False
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def acts_as_chain(module: nn.Module, steps: Sequence[nn.Module], shape: Sequence[int]) -> bool:
    """Whether the module gives what its parts give when they are applied in turn."""
    device = next((weight.device for weight in module.parameters()), None)
    with evaluating(module), torch.no_grad(), contextlib.suppress(Exception):
        inputs = 3 * torch.randn(4, *shape, generator=torch.Generator().manual_seed(0)).to(device)
        return torch.equal(module(inputs), _Steps(steps)(inputs)[0])
    return False


@parse_args("v", "is", "v", "f")
def _rms_norm(graph: Any, values: Any, shape: list[int], weight: Any, epsilon: float | None) -> Any:
    axes = list(range(-len(shape), 0))
    mean = graph.op("ReduceMean", graph.op("Mul", values, values), axes_i=axes)
    given = torch.finfo().eps if epsilon is None else epsilon
    mean = graph.op("Add", mean, graph.op("Constant", value_t=torch.tensor(given)))
    values = graph.op("Div", values, graph.op("Sqrt", mean))
    return values if weight.node().mustBeNone() else graph.op("Mul", values, weight)


def _vdot(graph: Any, first: Any, second: Any) -> Any:
    return graph.op("MatMul", first, second)


# The exporter lacks these, which RMSNorm and spectral normalisation use.
register_custom_op_symbolic("aten::rms_norm", _rms_norm, OPSET)
register_custom_op_symbolic("aten::vdot", _vdot, OPSET)
torch._C._jit_set_onnx_log_enabled(False)  # It would print the whole graph beside an error.


def traced(steps: Sequence[nn.Module], shape: Sequence[int]) -> tuple[Encoder, int]:
    """The encoder for inputs of this shape, and the count of its features."""
    module = _Steps(steps)
    weights = module.state_dict()
    size = sum(2 * x.num_layers * x.hidden_size for x in steps if isinstance(x, nn.LSTM))
    device = next((weight.device for weight in weights.values()), None)
    given = {"inputs": torch.zeros(2, *shape, device=device)}
    given |= {"memory": torch.zeros(2, size, device=device)} if size else {}
    outputs = ["features", "next_memory"][: len(given)]
    # With gradients, attention avoids its fused operators, which ONNX lacks.
    with evaluating(module), torch.enable_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The graph is checked against the modules instead.
        features = module(*given.values())[0].shape[1]
        # The tracing exporter takes milliseconds, where the newer one takes seconds.
        torch.onnx.export(
            module,
            tuple(given.values()),
            graph := io.BytesIO(),  # type: ignore[arg-type]
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
            opset_version=OPSET,
            input_names=list(given),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*given, *outputs)},
        )
    arrays = {name: weight.cpu().numpy().copy() for name, weight in weights.items()}
    return Encoder(graph.getvalue(), arrays, size), features
