"""`policy.npz`: weights and preprocessing with no pickle. A CNN's weights go in `network.onnx`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.policy.network import Layer, Network, is_convolutional
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.preprocessing import Moments, Preprocessing
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.files import check_format

FORMAT = 1


def save_policies(policies: Mapping[str, Policy], folder: Path) -> None:
    """The names of a group's arrays and of its ONNX file start with the group's and a dot."""
    arrays: dict[str, Any] = {}
    if list(policies) != [GROUP]:
        arrays["description"] = _as_array({"format": FORMAT, "groups": list(policies)})
    for group, policy in policies.items():
        prefix = "" if list(policies) == [GROUP] else f"{group}."
        own = _arrays(policy, folder / f"{prefix}network.onnx")
        arrays |= {prefix + name: array for name, array in own.items()}
    np.savez(folder / "policy.npz", **arrays)


def _as_array(description: dict[str, Any]) -> Array:
    return np.frombuffer(json.dumps(description).encode(), "u1")


def _arrays(policy: Policy, onnx_file: Path) -> dict[str, Any]:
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
    arrays: dict[str, Any] = {"description": _as_array(description)}
    statistics = {"observations": policy.preprocessing.moments, "returns": policy.reward_moments}
    for name, moments in statistics.items():
        if moments is not None:
            arrays |= {f"{name}.{key}": value for key, value in vars(moments).items()}
    if is_convolutional(network.actor):
        from orchestrator.policy.onnx_graph import network_model

        model = network_model(network, policy.preprocessing.shape)
        onnx_file.write_bytes(model.SerializeToString())
    else:
        for name, layer in layers.items():
            arrays |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    return arrays


def read_policies(folder: Path) -> dict[str, Policy]:
    """By group. A single agent's is under `GROUP`."""
    with np.load(folder / "policy.npz", allow_pickle=False) as file:
        arrays = dict(file)
    description = json.loads(arrays["description"].tobytes())
    check_format(description, FORMAT, folder / "policy.npz")
    if "groups" not in description:
        return {GROUP: _policy(arrays, folder / "network.onnx")}
    return {
        group: _policy(
            {k.partition(".")[2]: x for k, x in arrays.items() if k.startswith(f"{group}.")},
            folder / Path(f"{group}.network.onnx").name,
        )
        for group in description["groups"]
    }


def read_policy(folder: Path, group: str | None = None) -> Policy:
    policies = read_policies(folder)
    if group is None and len(policies) > 1:
        raise UserError(f"This run has a policy per group. Add group={'|'.join(policies)}.")
    if group is not None and group not in policies:
        raise unknown("group", group, policies)
    return policies[group or next(iter(policies))]


def _policy(arrays: dict[str, Any], onnx_file: Path) -> Policy:
    description = json.loads(arrays["description"].tobytes())
    if "actor.0.weight" not in arrays:
        from orchestrator.policy.onnx_graph import read_weights

        arrays |= read_weights(onnx_file)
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
