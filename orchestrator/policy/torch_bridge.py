"""Copies weights between a backend's torch modules and a `Network`, without importing torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.network import Head, Layer, Network

TORCH_ACTIVATIONS = {
    "tanh": "Tanh",
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "silu": "SiLU",
}
"""The class in `torch.nn` for each value of `algo.activation`."""
_ACTIVATION_OF = {name: activation for activation, name in TORCH_ACTIVATIONS.items()}


@dataclass(frozen=True)
class TorchBridge:
    """Modules in the order they are applied. Containers are read in the order of their children."""

    head: Head
    actor: Sequence[Any]
    critic: Sequence[Any] = ()
    log_std: Any = None
    """A parameter, or a linear module beside the actor's last."""
    twin: Sequence[Any] = ()
    """A second critic. It is not stored, and starts from the first's weights."""

    def read(self, live: Callable[[Array], Array]) -> Network:
        actor = _layers(self.actor)
        log_std = None
        if hasattr(self.log_std, "weight"):
            (log_std,) = _layers([self.log_std])
        elif self.log_std is not None:
            log_std = Layer(np.zeros_like(actor[-1].weight), _array(self.log_std))
        return Network(self.head, actor, _layers(self.critic), log_std, live)

    def write(self, network: Network) -> None:
        """Take over the weights of a network with the same layers.

        A critic that reads other inputs, as one of the two is centralized, is not taken.
        """
        pairs = [(self.actor, network.actor)]
        shapes = [[x.weight.shape for x in c] for c in (_layers(self.critic), network.critic)]
        if shapes[0] == shapes[1]:
            pairs += [(critic, network.critic) for critic in (self.critic, self.twin) if critic]
        for modules, layers in pairs:
            weighted = [module for module in _leaves(modules) if hasattr(module, "weight")]
            for module, layer in zip(weighted, layers, strict=True):
                _copy(module.weight, layer.weight)
                _copy(module.bias, layer.bias)
        if network.log_std is not None:
            if hasattr(self.log_std, "weight"):
                _copy(self.log_std.weight, network.log_std.weight)
            _copy(getattr(self.log_std, "bias", self.log_std), network.log_std.bias)


def _leaves(modules: Sequence[Any]) -> Iterator[Any]:
    for module in modules:
        children = list(module.children())
        if children:
            yield from _leaves(children)
        elif type(module).__name__ not in ("Flatten", "Identity", "Sequential"):
            yield module


def _layers(modules: Sequence[Any]) -> list[Layer]:
    layers: list[Layer] = []
    for module in _leaves(modules):
        kind = type(module).__name__
        if kind in ("Linear", "Conv2d"):
            stride = getattr(module, "stride", (1,))[0]
            layers.append(Layer(_array(module.weight), _array(module.bias), stride=stride))
        elif kind in _ACTIVATION_OF:
            layers[-1] = replace(layers[-1], activation=_ACTIVATION_OF[kind])
        else:
            raise TypeError(f"A saved policy cannot hold a {kind} module.")
    return layers


def _array(tensor: Any) -> Array:
    return np.array(tensor.detach().cpu().numpy())


def _copy(tensor: Any, values: Array) -> None:
    tensor.data.copy_(tensor.new_tensor(values))
