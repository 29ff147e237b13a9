"""`policy.npz`: weights and preprocessing with no pickle. A CNN's weights go in `network.onnx`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.files import check_format
from orchestrator.policy.network import Layer, Network, is_convolutional
from orchestrator.policy.policy import Policy
from orchestrator.policy.preprocessing import Moments, Preprocessing

FORMAT = 1


def save_policy(policy: Policy, folder: Path) -> None:
    network = policy.network
    layers = dict(network.named_layers())
    description = {
        "format": FORMAT,
        "observation": policy.preprocessing.layout,
        "frame_stack": policy.preprocessing.frame_stack,
        "action": policy.action_layout,
        "head": network.head,
        "layers": {k: {"activation": x.activation, "stride": x.stride} for k, x in layers.items()},
    }
    arrays: dict[str, Any] = {"description": np.frombuffer(json.dumps(description).encode(), "u1")}
    statistics = {"observations": policy.preprocessing.moments, "returns": policy.reward_moments}
    for name, moments in statistics.items():
        if moments is not None:
            arrays |= {f"{name}.{key}": value for key, value in vars(moments).items()}
    if is_convolutional(network.actor):
        from orchestrator.policy.onnx_graph import network_model

        model = network_model(network, policy.preprocessing.shape)
        (folder / "network.onnx").write_bytes(model.SerializeToString())
    else:
        for name, layer in layers.items():
            arrays |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    np.savez(folder / "policy.npz", **arrays)


def read_policy(folder: Path) -> Policy:
    with np.load(folder / "policy.npz", allow_pickle=False) as file:
        arrays = dict(file)
    description = json.loads(arrays["description"].tobytes())
    check_format(description, FORMAT, folder / "policy.npz")
    if "actor.0.weight" not in arrays:
        from orchestrator.policy.onnx_graph import read_weights

        arrays |= read_weights(folder / "network.onnx")
    stacks: dict[str, list[Layer]] = {"actor": [], "critic": [], "log_std": []}
    for name, settings in description["layers"].items():
        layer = Layer(arrays[f"{name}.weight"], arrays[f"{name}.bias"], **settings)
        stacks[name.partition(".")[0]].append(layer)
    log_std = next(iter(stacks["log_std"]), None)
    network = Network(description["head"], stacks["actor"], stacks["critic"], log_std)
    moments = _moments(arrays, "observations")
    preprocessing = Preprocessing(description["observation"], description["frame_stack"], moments)
    return Policy(preprocessing, network, description["action"], _moments(arrays, "returns"))


def _moments(arrays: dict[str, Any], name: str) -> Moments | None:
    if f"{name}.mean" not in arrays:
        return None
    count, mean, variance = (arrays[f"{name}.{key}"] for key in ("count", "mean", "variance"))
    return Moments(float(count), mean, variance)
