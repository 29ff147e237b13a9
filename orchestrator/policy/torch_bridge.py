"""Copies weights between a backend's torch modules and a `Network`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.network import Encoder, Head, Layer, Network
from orchestrator.support.errors import UserError

TORCH_ACTIVATIONS = {
    "tanh": "Tanh",
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "silu": "SiLU",
    "gelu": "GELU",
}
"""The class in `torch.nn` for each value of `algo.activation`."""
_ACTIVATION_OF = {name: x for x, name in TORCH_ACTIVATIONS.items()} | {"Hardtanh": "clip_2"}
_WEIGHTED = ("Linear", "Conv2d")
_WITHOUT_EFFECT = ("Flatten", "Identity", "Dropout")
_PLAIN_SETTINGS = {
    "padding": (0, 0),
    "dilation": (1, 1),
    "groups": 1,
    "negative_slope": 0.01,
    "alpha": 1.0,
    "approximate": "none",
    "min_val": -2,
    "max_val": 2,
    "start_dim": 1,
    "end_dim": -1,
}
"""The settings that a `Layer` assumes. A module with any other value must be traced instead."""


@dataclass(frozen=True)
class TorchBridge:
    """Modules in the order in which they are applied.

    The plain layers at their end become `Layer`s. All before them, such as a residual block, a
    LayerNorm or an LSTM, becomes an `Encoder`.
    """

    head: Head
    actor: Sequence[Any]
    critic: Sequence[Any] = ()
    log_std: Any = None
    """A parameter (a matrix for gSDE), or a linear module beside the actor's last."""
    twin: Sequence[Any] = ()
    """A second critic. It is not stored, and starts from the first's weights."""
    shape: Sequence[int] | None = None
    """The shape of one input. By default, that which the first linear module takes."""
    critic_encoders: Sequence[Any] = ()
    """For a critic that reads an action or a state after the features: the module that gives them.
    A twin's comes second."""

    def read(self, live: Callable[[Array], Array]) -> Network:
        encoder, actor = self._read(*self._split(self.actor))
        critic_encoder, critic = self._read(*self._split_critic(self.critic, 0))
        log_std = gsde = None
        if hasattr(self.log_std, "weight"):
            (log_std,) = _layers([self.log_std])
        elif self.log_std is not None and self.log_std.ndim == 2:
            gsde = _array(self.log_std)
        elif self.log_std is not None:
            log_std = Layer(np.zeros_like(actor[-1].weight), _array(self.log_std))
        return Network(self.head, actor, critic, log_std, live, encoder, critic_encoder, gsde)

    def write(self, network: Network) -> None:
        """Take over the weights of a network with the same layers.

        A critic that reads other inputs, as one of the two is centralized, is not taken.
        """
        if not _take(*self._split(self.actor), network.encoder, network.actor):
            raise UserError("The policy to start from has other layers than this run's network.")
        for index, critic in enumerate((self.critic, self.twin)):
            _take(*self._split_critic(critic, index), network.critic_encoder, network.critic)
        # With gSDE on one side only, the spread starts anew.
        if (gsde := network.gsde_log_std) is not None:
            if getattr(self.log_std, "shape", None) == gsde.shape:
                _copy(self.log_std, gsde)
        elif network.log_std is not None and getattr(self.log_std, "ndim", 1) == 1:
            if hasattr(self.log_std, "weight"):
                _copy(self.log_std.weight, network.log_std.weight)
            _copy(getattr(self.log_std, "bias", self.log_std), network.log_std.bias)

    def _split(self, modules: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The steps that need a graph, and the plain layers after them."""
        steps = list(_steps(modules, self.shape))
        if _are_plain(steps):
            return [], steps
        dense = (n for n, step in enumerate(steps) if _kind(step) == "Linear")
        cut = next((n for n in dense if _are_plain(steps[n:])), len(steps))
        return steps[:cut], steps[cut:]

    def _split_critic(self, modules: Sequence[Any], index: int) -> tuple[list[Any], list[Any]]:
        front, layers = self._split(modules)
        if front and self.head in ("squashed_gaussian", "deterministic"):
            return [], []  # An encoder does not get the action, so this critic is not stored.
        return [*self.critic_encoders[index : index + 1], *front], layers

    def _read(self, front: list[Any], plain: list[Any]) -> tuple[Encoder | None, list[Layer]]:
        if not front:
            return None, _layers(plain)
        from orchestrator.policy.tracing import traced

        if (shape := _input_shape(front, self.shape, is_first=True)) is None:
            raise TypeError("These modules are not plain layers, so TorchBridge needs `shape`.")
        encoder, size = traced(front, shape)
        unchanged = Layer(np.eye(size, dtype=np.float32), np.zeros(size, np.float32))
        return encoder, _layers(plain) or [unchanged]


def _take(
    front: list[Any], plain: list[Any], encoder: Encoder | None, layers: Sequence[Layer]
) -> bool:
    """Copy the arrays into the modules, if they all fit."""
    tensors = [x for step in plain if _kind(step) in _WEIGHTED for x in (step.weight, step.bias)]
    arrays = [array for layer in layers if plain for array in (layer.weight, layer.bias)]
    tensors += [tensor for step in front for tensor in step.state_dict().values()]
    arrays += encoder.weights.values() if encoder else []
    if [tuple(tensor.shape) for tensor in tensors] != [array.shape for array in arrays]:
        return False
    for tensor, array in zip(tensors, arrays, strict=True):
        _copy(tensor, array)
    return True


def _kind(module: Any) -> str:
    """The name of its class if that is from `torch.nn`. For a user's class it is empty."""
    return type(module).__name__ if type(module).__module__.startswith("torch.nn.") else ""


def _steps(modules: Iterable[Any], shape: Sequence[int] | None) -> Iterator[Any]:
    """The modules, with each container replaced by its children if it only applies them in turn."""
    for module in modules:
        if _kind(module) == "Sequential":
            yield from _steps(module, shape)
        elif _is_chain(module, inner := list(_steps(module.children(), shape)), shape):
            yield from inner
        else:
            yield module


def _is_chain(module: Any, inner: list[Any], shape: Sequence[int] | None) -> bool:
    if getattr(module, "is_always_traced", False) or list(module.parameters(recurse=False)):
        return False
    if not (inner and _are_plain(inner)):
        return False
    shape = _input_shape(inner, shape, is_first=False)
    if _kind(module) == "ModuleList" or shape is None:
        return True  # It cannot be tried here. The check at each checkpoint would show a fault.
    from orchestrator.policy.tracing import acts_as_chain

    return acts_as_chain(module, inner, shape)


def _input_shape(
    steps: list[Any], given: Sequence[int] | None, is_first: bool
) -> Sequence[int] | None:
    """The shape of these steps' input. `given` is the shape of the whole network's input."""
    if is_first and given:
        return given
    first: Any = next((x for step in steps for x in step.modules() if _kind(x) in _WEIGHTED), None)
    return (first.in_features,) if _kind(first) == "Linear" else given


def _are_plain(steps: Sequence[Any]) -> bool:
    """Whether these modules can be stored as `Layer`s, with no ONNX graph."""
    before = ""
    for step in steps:
        kind, settings = _kind(step), vars(step)
        if any(settings.get(key, usual) != usual for key, usual in _PLAIN_SETTINGS.items()):
            return False
        if kind in _WEIGHTED:
            if step.bias is None or len(set(settings.get("stride", [1]))) > 1:
                return False
        elif kind in _WITHOUT_EFFECT:
            continue
        elif not (kind in _ACTIVATION_OF and before in _WEIGHTED):
            return False
        before = kind
    return True


def _layers(steps: Sequence[Any]) -> list[Layer]:
    layers: list[Layer] = []
    for step in steps:
        if (kind := _kind(step)) in _WEIGHTED:
            stride = getattr(step, "stride", (1,))[0]
            layers.append(Layer(_array(step.weight), _array(step.bias), stride=stride))
        elif kind in _ACTIVATION_OF:
            layers[-1] = replace(layers[-1], activation=_ACTIVATION_OF[kind])
    return layers


def _array(tensor: Any) -> Array:
    return np.array(tensor.detach().cpu().numpy())


def _copy(tensor: Any, values: Array) -> None:
    tensor.data.copy_(tensor.new_tensor(values))
