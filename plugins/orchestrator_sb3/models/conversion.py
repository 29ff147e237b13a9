"""Converts between a plain SB3 model, which takes the env's own spaces, and ours."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from orchestrator import Policy

STEPS = 48
"""The number of observations on which a converted model is compared with its original."""


def copy_weights(source: Any, target: Any) -> bool:
    """Copy the weights by position, as the layers' names differ. Returns whether they fit."""
    given, wanted = (list(model.policy.state_dict().values()) for model in (source, target))
    if [x.shape for x in given] != [x.shape for x in wanted]:
        return False
    for values, place in zip(given, wanted, strict=True):
        place.copy_(values)
    return True


@torch.no_grad()
def rescale_actions(model: Any, space: gym.Space[Any], to_env_units: bool) -> None:
    """Plain PPO and A2C give continuous actions in the env's units, and ours from -1 to 1."""
    if not (isinstance(space, gym.spaces.Box) and hasattr(model.policy, "action_net")):
        return
    low, high = (torch.tensor(end.ravel(), dtype=torch.float32) for end in (space.low, space.high))
    factor, offset = (high - low) / 2, (high + low) / 2
    if not to_env_units:
        factor, offset = 1 / factor, -offset / factor
    last, log_std = model.policy.action_net, model.policy.log_std
    last.weight *= factor[:, None]
    last.bias.mul_(factor).add_(offset)
    log_std += factor.log() if log_std.shape[-1] == len(factor) else factor.log().mean()


def normalised_parts(space: gym.Space[Any]) -> dict[str | None, int] | None:
    """The size of each part, if a VecNormalize would normalise this space as we do."""
    parts: Any = space.spaces if isinstance(space, gym.spaces.Dict) else {None: space}
    if all(isinstance(x, gym.spaces.Box) and not is_image_space(x) for x in parts.values()):
        return {key: math.prod(part.shape) for key, part in parts.items()}
    return None


def count_differences(
    policy: Policy, model: Any, normalizer: Any, space: Any, seen: Sequence[tuple[Any, Any]]
) -> int:
    """Count the steps of one episode at which the policy and the model act differently. The model's
    inputs are preprocessed by SB3's own code."""
    frames, ours, theirs, count = policy.preprocessing.frame_stack, None, None, 0
    stack = StackedObservations(1, frames, space) if frames > 1 else None
    is_first = normalizer and normalizer.observation_space.shape == space.shape
    span = np.ptp([policy.action_layout.get(end, 0) for end in ("low", "high")], axis=0)
    for step, (raw, masks) in enumerate(seen):
        decision = policy.act(raw, ours, masks=masks)
        given = normalizer.normalize_obs(raw) if is_first else raw
        if stack:
            for _ in range(1 if step else frames):  # We begin with the first frame repeated.
                stacked, _ = stack.update(given, np.zeros(1, bool), [{}])
            given = stacked
        given = normalizer.normalize_obs(given) if normalizer and not is_first else given
        extra = {"action_masks": masks} if isinstance(model, MaskablePPO) else {}
        actions, theirs = model.predict(given, theirs, deterministic=True, **extra)
        gaps, ours = np.abs(actions.ravel() - decision.actions.ravel()), decision.state
        count += bool((gaps > 1e-3 * span).any())
    return count
