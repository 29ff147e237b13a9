"""A trained network as plain arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator.policy.layout import Array

Head = Literal["categorical", "q_values", "gaussian", "squashed_gaussian", "deterministic"]
"""What the actor's outputs are: logits, action values (a row of them for each quantile), a mean, a
mean before tanh, the action."""


@dataclass(frozen=True)
class Layer:
    """Dense, with weight (out, in), or an unpadded convolution with (out, in, height, width)."""

    weight: Array
    bias: Array
    activation: str = "none"
    stride: int = 1


@dataclass(frozen=True)
class Encoder:
    """Whatever comes before a network's plain layers, as an ONNX graph.

    The graph reads `inputs`, its weights by their names, and `memory` if it has any. It gives
    `features`, and then `next_memory`.
    """

    graph: bytes
    weights: Mapping[str, Array]
    memory_size: int = 0


@dataclass(frozen=True)
class Network:
    head: Head
    actor: Sequence[Layer]
    critic: Sequence[Layer] = ()
    """A state's value, or its quantiles. Under the heads of SAC and TD3 it reads the action after
    the observation."""
    log_std: Layer | None = None
    """A Gaussian's log deviation, from the inputs of the actor's last layer."""
    live: Callable[[Array], Array] | None = field(default=None, compare=False)
    """The library's own best actions for observations in the form of `Spaces`, to check these
    arrays by. A network with memory reads the rows as the steps of one episode."""
    encoder: Encoder | None = None
    critic_encoder: Encoder | None = None
    gsde_log_std: Array | None = None
    """With gSDE, in place of `log_std`: the noise's log deviation for each last-layer weight."""

    @property
    def memory_size(self) -> int:
        """The size of the actor's recurrent state, or 0 if it has none."""
        return self.encoder.memory_size if self.encoder else 0

    def named_layers(self) -> Iterator[tuple[str, Layer]]:
        yield from ((f"actor.{index}", layer) for index, layer in enumerate(self.actor))
        yield from ((f"critic.{index}", layer) for index, layer in enumerate(self.critic))
        if self.log_std is not None:
            yield "log_std.0", self.log_std

    def named_encoders(self) -> dict[str, Encoder]:
        both = {"encoder": self.encoder, "critic_encoder": self.critic_encoder}
        return {name: encoder for name, encoder in both.items() if encoder}

    def is_finite(self) -> bool:
        arrays = [array for _, x in self.named_layers() for array in (x.weight, x.bias)]
        arrays += [] if self.gsde_log_std is None else [self.gsde_log_std]
        # An encoder may hold an infinity on purpose, as a mask for attention does.
        held = [array for x in self.named_encoders().values() for array in x.weights.values()]
        return all(np.isfinite(x).all() for x in arrays) and not any(
            np.isnan(x).any() for x in held
        )


def is_convolutional(layers: Sequence[Layer]) -> bool:
    return bool(layers) and layers[0].weight.ndim == 4
