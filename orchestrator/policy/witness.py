"""Checks that a stored policy acts as the library's live one does."""

from typing import Any

import numpy as np

from orchestrator.policy.layout import Array, mask_size, with_masks
from orchestrator.policy.made_up import made_up_masks, made_up_observations
from orchestrator.policy.policy import Decision, Policy, as_floats

ROWS = 48
TOLERANCE = 1e-3
"""The error allowed, as a share of the largest output, since the library computes in float32."""


class Witness:
    """Acts for a policy, and keeps the first observations that it is shown."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy.without_critic()
        self.seen: list[tuple[Any, Array | None]] = []
        """Batches of raw observations, each with its masks."""
        self._rows = 0

    def act(self, seen: Any, state: Any, starts: Array, masks: Array | None = None) -> Decision:
        if self._rows < ROWS:
            self.seen.append((seen, masks))
            self._rows += len(starts)
        return self._policy.act(seen, state, starts, masks=masks)

    def difference(self, stored: Policy) -> str | None:
        """How the stored policy differs from the live one, on what was seen and on made-up rows."""
        if (live := self._policy.network.live) is None:
            return None
        rng, preprocessing = np.random.default_rng(0), stored.preprocessing
        made_up = (
            made_up_observations(stored, ROWS // 3, rng),
            made_up_masks(stored, ROWS // 3, rng),
        )
        batches = [made_up, *self.seen]
        frames = np.concatenate([preprocessing.stack(seen, None, None) for seen, _ in batches])
        inputs, masks = preprocessing.normalise(frames[: 2 * ROWS]), None
        if mask_size(stored.action_layout):
            masks = np.concatenate([np.asarray(own, bool) for _, own in batches])[: len(inputs)]
        theirs = np.asarray(live(with_masks(inputs, masks))).reshape(len(inputs), -1)
        outputs = _outputs(stored, inputs := as_floats(inputs))
        allowed = TOLERANCE * np.abs(outputs).max() + 1e-6 * max(1, np.abs(inputs).max())
        # A single row may sit on a threshold in the network, which rounding tips either way.
        count = np.count_nonzero(~(_gaps(stored, outputs, masks, theirs) <= allowed))
        return f"for {count} of {len(inputs)} observations" if count > 1 else None


def _outputs(policy: Policy, inputs: Array) -> Array:
    if not (size := policy.network.memory_size):
        return policy.forward(inputs, None)[1]
    memory, rows = np.zeros((1, size), np.float32), []
    for row in inputs:
        _, outputs, memory = policy.forward(row[None], memory)
        rows.append(outputs)
    return np.concatenate(rows)


def _gaps(policy: Policy, outputs: Array, masks: Array | None, theirs: Array) -> Array:
    """For discrete actions, how far the live choice lies below the best: a tie is no difference."""
    if "counts" not in policy.action_layout:
        ours = np.tanh(outputs) if policy.network.head == "squashed_gaussian" else outputs
        return np.asarray(np.abs(np.clip(ours, -1, 1) - np.clip(theirs, -1, 1)).max(1))
    outputs = outputs if masks is None else np.where(masks, outputs, -np.inf)
    split = np.split(outputs, np.cumsum(policy.action_layout["counts"])[:-1], axis=1)
    rows, chosen = np.arange(len(outputs)), theirs.astype(int).T
    gaps = [own.max(1) - own[rows, x] for own, x in zip(split, chosen, strict=True)]
    return np.asarray(np.max(gaps, axis=0))
