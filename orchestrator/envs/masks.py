"""Which actions an env allows: from `action_masks()`, its observation or its info."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator.envs.spaces import action_layout
from orchestrator.policy.layout import Array, mask_size
from orchestrator.policy.policy import MASK_KEY, allows_nothing
from orchestrator.support.errors import RunError

SOURCES = f"a method action_masks(), or '{MASK_KEY}' in its observation or its info"


def method_of(env: Any) -> Any:
    """A plain env's `action_masks`, beneath any wrappers. None if it has none."""
    return env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None


def offered_mask(method: Any, observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask of one env, or the masks of a batch, as given. None if there is none."""
    if method and (given := method()) is not None:
        return given
    if isinstance(observation, Mapping) and MASK_KEY in observation:
        return observation[MASK_KEY]
    return info.get(MASK_KEY, info.get(f"{MASK_KEY}s"))


def mask_size_of(actions: gym.Space[Any]) -> int:
    """The length of an action mask for this space, or 0 for continuous actions."""
    return mask_size(action_layout(actions, masked=True))


def mask_row(given: Any, size: int) -> Array:
    """One agent's mask. Gymnasium gives a tuple with an array for each part of a MultiDiscrete."""
    is_in_parts = isinstance(given, tuple | list) and any(map(np.ndim, given))
    row = np.concatenate(given) if is_in_parts else np.ravel(given)
    if len(row) != size:
        raise RunError(
            f"The env's action mask has {len(row)} values. It must have one for each action, or "
            f"for each choice of each part of an action: {size} here."
        )
    return np.asarray(row, bool)


def usable_masks(masks: Array, counts: Sequence[int], acts: Array, steps: Array) -> Array:
    """Refuse a mask that allows nothing where an agent `acts` next. Elsewhere, make it allow all.

    `steps` has the length of the episode in each scene.
    """
    if not (is_empty := allows_nothing(masks, counts)).any():
        return masks
    for scene, *_ in np.argwhere(is_empty & acts):
        when = f"After step {steps[scene]:,}" if steps[scene] else "At the reset, step 0"
        raise RunError(
            f"{when} of an episode, the action mask is missing or allows no action. Always allow "
            "one, such as doing nothing, or end the episode there."
        )
    return np.asarray(masks | is_empty[..., None])


def allowed_choices(masks: Array, counts: Sequence[int], draws: Array) -> tuple[Array, Array]:
    """Uniformly random actions and their log-probabilities, from a draw in [0, 1) for each part."""
    parts = [part.cumsum(1) for part in np.split(masks, np.cumsum(counts)[:-1], axis=1)]
    chosen = [(x > draws[:, n, None] * x[:, -1:]).argmax(1) for n, x in enumerate(parts)]
    return np.stack(chosen, axis=1), -np.log([x[:, -1] for x in parts]).sum(0)


class MaskReader:
    """Follows the masks of a batch of envs."""

    def __init__(self, copies: int, size: int) -> None:
        self._masks = np.zeros((copies, size), bool)

    def read(self, batch: Any, observations: Any, info: Any, rows: Array | None = None) -> Array:
        """After a step, or after a reset of some `rows`. A copy that gave none gets zeros."""
        given = offered_mask(getattr(batch, "action_masks", None), observations, info)
        masks = self._masks = self._masks.copy()
        rows = np.ones(len(masks), bool) if rows is None else rows
        if isinstance(given, np.ndarray) and given.shape == masks.shape:
            masks[rows] = given[rows]
            return masks
        if isinstance(given, tuple):  # of a Tuple space in the observation
            given = list(zip(*given, strict=True))
        for index in np.flatnonzero(rows):
            own = None if given is None else given[index]
            # A batch's info holds 0 for a copy that lacks the key.
            masks[index] = (
                False if own is None or np.isscalar(own) else mask_row(own, masks.shape[1])
            )
        return masks
