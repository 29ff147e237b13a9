"""`algo.encoder` and `algo.actor`: the user's modules, and the default for images in a Dict."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from orchestrator.envs.spaces import image_layout, is_picture
from orchestrator.networks.inputs import encoder_space, unpack
from orchestrator.policy.inference import encoder_runner
from orchestrator.policy.tracing import evaluating, traced
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, as_override


class UserEncoder(nn.Module):
    """From a backend's inputs, without their mask, to the features of the user's module."""

    is_always_traced = True
    """Tells `TorchBridge` to trace it: it may act as plain layers do on all but rare inputs."""

    def __init__(self, own: Spaces, settings: Mapping[str, Any]) -> None:
        super().__init__()
        assert own.preprocessing and own.original is not None
        arguments = {key: value for key, value in settings.items() if key != TARGET}
        space = encoder_space(own.original, own.preprocessing.frame_stack)
        self._spaces, self.module = own, locate(str(settings[TARGET]))(space, **arguments)
        if not isinstance(self.module, nn.Module):
            raise TypeError(f"it gave a {type(self.module).__name__}, which is no torch.nn.Module")
        self.features_dim = int(self.module.features_dim)  # type: ignore[arg-type]
        if any(map(nn.parameter.is_lazy, self.parameters())):  # The libraries need their shapes.
            with evaluating(self), torch.no_grad():
                self(torch.zeros(2, *own.input_shape))

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.module(unpack(self._spaces, inputs))
        return features

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        """Do nothing, so that a library's weight initialisation leaves the user's module alone."""
        return self


def nature_cnn(shape: Sequence[int], features: int) -> nn.Sequential:
    """The convolutions of Mnih et al. (2015), and their dense layer."""
    layers = nn.Sequential()
    for channels in ((shape[0], 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
        layers.extend([nn.Conv2d(*channels), nn.ReLU()])
    size = layers.append(nn.Flatten())(torch.zeros(1, *shape)).shape[1]
    return layers.extend([nn.Linear(size, features), nn.ReLU()])


class CombinedCnn(nn.Module):
    """A CNN for each image, and all other parts flat beside their features, as SB3 has it."""

    def __init__(self, observation_space: gym.Space[Any], cnn_output_dim: int = 256) -> None:
        super().__init__()
        self.parts, self.features_dim = nn.ModuleList(), 0
        for space in _leaves(observation_space):
            if isinstance(space, spaces.Box) and (layout := image_layout(space)):
                self.parts.append(_ImageCnn(space, layout, cnn_output_dim))
                self.features_dim += cnn_output_dim
            else:
                self.parts.append(nn.Flatten())
                self.features_dim += spaces.flatdim(space)

    def forward(self, observations: Any) -> Tensor:
        pairs = zip(self.parts, _leaves(observations), strict=True)
        return torch.cat([part(values) for part, values in pairs], 1)


class _ImageCnn(nn.Module):
    def __init__(self, space: spaces.Box, layout: Mapping[str, Any], features: int) -> None:
        super().__init__()
        self._scale = 1.0 if is_picture(space) else layout["scale"]
        self._is_channels_last = len(space.shape) == 3 and not layout["channels_first"]
        self.layers = nature_cnn(self._arranged(torch.zeros(1, *space.shape)).shape[1:], features)

    def _arranged(self, images: Tensor) -> Tensor:
        if images.dim() == 3:
            return images[:, None]
        return images.permute(0, 3, 1, 2) if self._is_channels_last else images

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(self._arranged(images) / self._scale)
        return features


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, Mapping | tuple | spaces.Tuple):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _leaves(part)
    else:
        yield nest


def check_encoder(own: Spaces, settings: Mapping[str, Any]) -> None:
    """Build it, run it and store it, on made-up inputs."""
    _try_module(own, settings, f"algo.encoder={as_override(settings)}")


def check_actor(own: Spaces, settings: Mapping[str, Any]) -> None:
    """As `check_encoder`. An actor's features are the network's outputs."""
    word = f"algo.actor={as_override(settings)}"
    if (size := _try_module(own, settings, word)) != (needed := spaces.flatdim(own.action)):
        raise UserError(
            f"{word} gives {size} values, and the actions {own.action} need {needed}. Set its "
            "features_dim to that."
        )


def _try_module(own: Spaces, settings: Mapping[str, Any], word: str) -> int:
    """Gives the count of its features."""
    if TARGET not in settings:
        raise UserError(f"{word} has no {TARGET}. Write '{{{TARGET}:my_nets.Encoder,width:64}}'.")
    rng = np.random.default_rng(0)
    inputs = rng.random((5, *own.input_shape), np.float32)
    with _refusing(
        f"{word} cannot be built",
        "It is called with the observation space and its keys, and needs `features_dim`.",
    ):
        encoder = UserEncoder(own, settings)
    with evaluating(encoder), torch.no_grad():
        with _refusing(f"{word} fails on a batch of observations", ""):
            features = encoder(torch.from_numpy(inputs))
        shape = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        if shape != (5, encoder.features_dim):
            raise UserError(
                f"{word} gives {shape} for 5 observations. It must give a row of features_dim "
                f"values for each: (5, {encoder.features_dim})."
            )
        with _refusing(
            f"{word} cannot be exported to ONNX", "Write that step with simpler operators."
        ):
            run = encoder_runner(traced([encoder], own.input_shape)[0])
            for batch in (inputs, inputs[:1]):  # Tracing may have fixed the batch's size.
                run(batch, None)
        for batch in (inputs, inputs[:1], -3 * inputs, 30 * inputs):
            try:
                live, stored = encoder(torch.from_numpy(batch)).numpy(), run(batch, None)[0]
            except Exception:  # An encoder may use its inputs as indices.
                continue
            if not np.allclose(stored, live, 1e-3, 1e-3 * np.abs(live).max(), equal_nan=True):
                raise UserError(
                    f"{word} cannot be exported to ONNX: its graph gives other features than it "
                    "does. It may not branch on its inputs' values (use torch.where), keep state "
                    "between calls, pass through NumPy, or draw random numbers outside training."
                )
    return encoder.features_dim


@contextmanager
def _refusing(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{what}: {error}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            x for x in frames if not {"site-packages", "orchestrator"} & set(x.filename.split("/"))
        ]
        place = "".join(
            f" ({x.filename}, line {x.lineno})"
            for x in theirs[-1:]
            if "contextlib" not in x.filename
        )
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"{what}: {type(error).__name__}: {reason}{place}. {advice}".strip()
        ) from error
