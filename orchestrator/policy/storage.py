"""`policy.npz`: weights and preprocessing with no pickle. A CNN is also in `network.onnx`."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array, mask_size
from orchestrator.policy.network import Encoder, Layer, Network, is_convolutional
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.policy.preprocessing import Moments, Preprocessing
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.files import check_format

FILE = "policy.npz"
FORMAT = 2
"""A policy that needs nothing of format 2 is written as format 1."""


def save_policies(policies: Mapping[str, Policy], folder: Path) -> None:
    """Write `policy.npz`. With groups, each array and ONNX file is prefixed with its group."""
    arrays: dict[str, Any] = {}
    if list(policies) != [GROUP]:
        arrays["description"] = _as_array({"format": 1, "groups": list(policies)})
    for group, policy in policies.items():
        prefix = "" if list(policies) == [GROUP] else f"{group}."
        own = _arrays(policy, folder / f"{prefix}network.onnx")
        arrays |= {prefix + name: array for name, array in own.items()}
    np.savez(folder / FILE, **arrays)


def _as_array(description: dict[str, Any]) -> Array:
    return np.frombuffer(json.dumps(description).encode(), "u1")


def _fits_format_1(policy: Policy) -> bool:
    network, actions = policy.network, policy.action_layout
    has_quantiles = any(len(layer.bias) > 1 for layer in network.critic[-1:]) or (
        network.head == "q_values" and [len(network.actor[-1].bias)] != actions["counts"]
    )
    is_newer = network.gsde_log_std is not None or any(
        layer.activation == "gelu" for layer in (*network.actor, *network.critic)
    )
    return not (network.named_encoders() or mask_size(actions) or has_quantiles or is_newer)


def _arrays(policy: Policy, onnx_file: Path) -> dict[str, Any]:
    network = policy.network
    layers = dict(network.named_layers())
    description: dict[str, Any] = {
        "format": 1 if _fits_format_1(policy) else FORMAT,
        "observation": policy.preprocessing.layout,
        "frame_stack": policy.preprocessing.frame_stack,
        "action": policy.action_layout,
        "head": network.head,
        "layers": {k: {"activation": x.activation, "stride": x.stride} for k, x in layers.items()},
    }
    if encoders := network.named_encoders():
        description["encoders"] = {
            name: {"weights": list(x.weights), "memory_size": x.memory_size}
            for name, x in encoders.items()
        }
    arrays: dict[str, Any] = {"description": _as_array(description)}
    for name, encoder in encoders.items():
        arrays[f"{name}.graph"] = np.frombuffer(encoder.graph, "u1")
        arrays |= {f"{name}.weights.{key}": values for key, values in encoder.weights.items()}
    if network.gsde_log_std is not None:
        arrays["gsde_log_std"] = network.gsde_log_std
    statistics = {"observations": policy.preprocessing.moments, "returns": policy.reward_moments}
    for name, moments in statistics.items():
        if moments is not None:
            arrays |= {f"{name}.{key}": value for key, value in vars(moments).items()}
    if is_convolutional(network.actor):
        from orchestrator.policy.onnx_graph import network_model

        model = network_model(network, policy.preprocessing.shape)
        onnx_file.write_bytes(model.SerializeToString())
    for name, layer in layers.items():
        arrays |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    return arrays


def read_policies(folder: Path) -> dict[str, Policy]:
    """The policies by group, from `policy.npz` or its folder. One agent has the group `GROUP`."""
    path, folder = (folder, folder.parent) if folder.is_file() else (folder / FILE, folder)
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        description = json.loads(arrays["description"].tobytes())
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a whole {FILE}. Take that of a checkpoint.") from error
    check_format(description, FORMAT, path)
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
    check_format(description, FORMAT, onnx_file.with_name(FILE))  # a group has its own
    if "actor.0.weight" not in arrays:  # a CNN of the first release
        if not onnx_file.is_file():
            raise UserError(f"This policy's weights are in {onnx_file.name}. Put that beside it.")
        from orchestrator.policy.onnx_graph import read_weights

        arrays |= read_weights(onnx_file)
    stacks: dict[str, list[Layer]] = {"actor": [], "critic": [], "log_std": []}
    for name, settings in description["layers"].items():
        layer = Layer(arrays[f"{name}.weight"], arrays[f"{name}.bias"], **settings)
        stacks[name.partition(".")[0]].append(layer)
    log_std = next(iter(stacks["log_std"]), None)
    encoders = {
        name: Encoder(
            arrays[f"{name}.graph"].tobytes(),
            {key: arrays[f"{name}.weights.{key}"] for key in own["weights"]},
            own["memory_size"],
        )
        for name, own in description.get("encoders", {}).items()
    }
    network = Network(
        description["head"],
        stacks["actor"],
        stacks["critic"],
        log_std,
        encoder=encoders.get("encoder"),
        critic_encoder=encoders.get("critic_encoder"),
        gsde_log_std=arrays.get("gsde_log_std"),
    )
    moments = _moments(arrays, "observations")
    preprocessing = Preprocessing(description["observation"], description["frame_stack"], moments)
    return Policy(preprocessing, network, description["action"], _moments(arrays, "returns"))


def _moments(arrays: dict[str, Any], name: str) -> Moments | None:
    if f"{name}.mean" not in arrays:
        return None
    count, mean, variance = (arrays[f"{name}.{key}"] for key in ("count", "mean", "variance"))
    return Moments(float(count), mean, variance)
