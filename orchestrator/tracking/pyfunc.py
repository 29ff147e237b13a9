"""A policy as MLflow's `pyfunc` runs it. MLflow calls this in the process that loads the model."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.policy.layout import Array, from_parts, mask_size, parts
from orchestrator.policy.policy import MASK_KEY, Policy
from orchestrator.policy.storage import read_policy
from orchestrator.support.nests import take

ONE_EPISODE = "one_episode"


def inputs_of(policy: Policy) -> dict[str, tuple[str, list[int]]]:
    """The dtype and shape of each input, under the same names as in the ONNX export."""
    inputs = {k: (x["dtype"], x["shape"]) for k, x, _ in parts(policy.preprocessing.layout, None)}
    if (size := mask_size(policy.action_layout)) and f"observation.{MASK_KEY}" not in inputs:
        inputs[MASK_KEY] = "bool", [size]
    return inputs


def has_state(policy: Policy) -> bool:
    return policy.preprocessing.frame_stack > 1 or bool(policy.network.memory_size)


class PolicyModel:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def get_raw_model(self) -> Policy:
        return self._policy

    def predict(self, observations: Any, params: Mapping[str, Any] | None = None) -> Array:
        policy = self._policy
        named = observations if isinstance(observations, Mapping) else {"observation": observations}
        seen, masks = from_parts(policy.preprocessing.layout, named), named.get(MASK_KEY)
        if not (params or {}).get(ONE_EPISODE):
            if has_state(policy):
                warnings.warn(
                    "This policy reads earlier steps too, and each row is taken for the first of "
                    f"an episode. For the steps of one, pass params={{'{ONE_EPISODE}': True}}.",
                    stacklevel=2,
                )
            return policy.act(seen, masks=masks).actions
        actions, state = [], None
        for row in (slice(n, n + 1) for n in range(len(next(iter(named.values()))))):
            decision = policy.act(
                take(seen, row), state, masks=masks if masks is None else masks[row]
            )
            actions.append(decision.actions)
            state = decision.state
        return np.concatenate(actions)


def _load_pyfunc(path: str) -> PolicyModel:
    return PolicyModel(read_policy(Path(path)))
