"""The Policy role: raw observations in, the env's own actions out.

decision = load_policy("latest").act(observations)  # a row for each env
observations, *_ = envs.step(decision.actions)
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from orchestrator.policy.inference import encoder_runner, runner
from orchestrator.policy.layout import ActionDecoder, Array, Layout, mask_size, parts
from orchestrator.policy.network import Network
from orchestrator.policy.preprocessing import Moments, Preprocessing

GROUP = "default"
"""The name of the only group, and so of the only policy, of a task with one agent."""
MASK_KEY = "action_mask"
"""The key of the action mask in an observation or an info."""
Rngs = Sequence[np.random.Generator]


class Decision(NamedTuple):
    """One row per observation. What a policy cannot say is NaN.

    For a Box, a log-probability is the density where actions span -1 to 1, before any clipping.
    """

    actions: Array
    log_probabilities: Array
    values: Array
    state: Any


class Policy:
    def __init__(
        self,
        preprocessing: Preprocessing,
        network: Network,
        actions: Layout,
        reward_moments: Moments | None = None,
    ) -> None:
        self.reward_moments = reward_moments
        """Statistics of the discounted return, if rewards were normalised. Values use its scale."""
        self.preprocessing, self.network, self.action_layout = preprocessing, network, actions
        self._decode = ActionDecoder(actions)
        self._torso, self._outputs = runner(network.actor[:-1]), runner(network.actor[-1:])
        self._critic = runner(network.critic) if network.critic else None
        self._log_std = runner([network.log_std] if network.log_std else [])
        self._encoder = encoder_runner(network.encoder)
        self._critic_encoder = encoder_runner(network.critic_encoder if self._critic else None)

    def act(
        self,
        observations: Any,
        state: Array | None = None,
        episode_starts: Array | None = None,
        rngs: Rngs | None = None,
        masks: Array | None = None,
    ) -> Decision:
        """Act on a batch of raw observations.

        Pass each decision's `state` to the next call, and mark the rows that begin a new episode.
        Actions are the most likely ones, or with `rngs` (a generator per row) they are sampled.
        `masks` has a row for each observation, true for each action that is allowed. A policy that
        was trained with masks needs them, unless its observations hold an `action_mask`.
        """
        self._check_shapes(observations)
        starts = None if episode_starts is None else np.asarray(episode_starts, bool)
        has_memory = bool(self.network.memory_size)
        earlier = state["frames"] if has_memory and state is not None else state
        frames = self.preprocessing.stack(observations, earlier, starts)
        inputs = as_floats(self.preprocessing.normalise(frames))
        memory = self._memory(state, starts, len(inputs)) if has_memory else {}
        hidden, outputs, memory["encoder"] = self.forward(inputs, memory.get("encoder"))
        if (allowed := self._allowed(observations, masks, len(inputs))) is not None:
            outputs = np.where(allowed, outputs, -np.inf)
        head = self.network.head
        values = np.full(len(inputs), np.nan)
        log_probabilities = np.zeros(len(inputs))
        if head == "q_values":
            actions, values = outputs.argmax(1), outputs.max(1)
        elif head == "deterministic":
            actions = outputs
        elif head == "categorical":
            actions, log_probabilities = _choose(outputs, self.action_layout["counts"], rngs)
        else:
            squash = head == "squashed_gaussian"
            actions, log_probabilities = _gaussian(outputs, self._spread(hidden), squash, rngs)
        if self._critic is not None:
            seen, memory["critic_encoder"] = self._critic_encoder(
                inputs, memory.get("critic_encoder")
            )
            reads_action = head in ("squashed_gaussian", "deterministic")
            seen = np.hstack([seen, actions]) if reads_action else seen
            # A centralized critic reads more than the observation, and so gives no values here.
            if seen.ndim > 2 or seen.shape[1] == self.network.critic[0].weight.shape[1]:
                values = self._critic(seen).mean(1)
        next_state = frames if self.preprocessing.frame_stack > 1 else None
        if has_memory:
            next_state = _records(
                {"frames": frames[:, : None if next_state is frames else 0]} | memory
            )
        return Decision(self._decode(actions), log_probabilities, values, next_state)

    def without_critic(self) -> "Policy":
        """The same actions in less time, with no values."""
        policy = copy.copy(self)
        policy._critic = None
        return policy

    def forward(self, inputs: Array, memory: Any) -> tuple[Array, Array, Any]:
        """For preprocessed inputs: the actor's last hidden layer, outputs and next memory."""
        features, memory = self._encoder(inputs, memory)
        hidden = self._torso(features)
        outputs = self._outputs(hidden)
        if self.network.head == "q_values":  # the mean over any quantiles
            outputs = outputs.reshape(len(inputs), -1, *self.action_layout["counts"]).mean(1)
        return hidden, outputs, memory

    def _memory(self, state: Array | None, starts: Array | None, rows: int) -> dict[str, Any]:
        memory = {}
        for name, encoder in self.network.named_encoders().items():
            memory[name] = np.zeros((rows, encoder.memory_size), np.float32)
            if state is not None:
                goes_on = slice(None) if starts is None else ~starts
                memory[name][goes_on] = state[name][goes_on]
        return memory

    def _spread(self, hidden: Array) -> Array:
        """The log deviation of a Gaussian."""
        if (of_weights := self.network.gsde_log_std) is None:
            return self._log_std(hidden)
        return np.asarray(np.log(hidden**2 @ np.exp(2.0 * of_weights) + 1e-6) / 2)

    def _allowed(self, observations: Any, masks: Array | None, rows: int) -> Array | None:
        if masks is None and mask_size(self.action_layout):
            masks = observations.get(MASK_KEY) if isinstance(observations, Mapping) else None
            if masks is None:
                raise ValueError("This policy was trained with action masks. Pass masks=.")
        if masks is None:
            return None
        allowed, counts = np.asarray(masks, bool), self.action_layout.get("counts", [])
        if not counts or allowed.shape != (rows, sum(counts)):
            raise ValueError(
                f"masks has shape {allowed.shape}. It takes a row for each observation and a "
                f"column for each discrete action: {(rows, sum(counts))}."
            )
        for row in np.flatnonzero(allows_nothing(allowed, counts)):
            raise ValueError(f"Row {row} of masks allows no action.")
        return allowed

    def _check_shapes(self, observations: Any) -> None:
        for name, layout, values in parts(self.preprocessing.layout, observations):
            shape = np.shape(values)
            if not shape or list(shape[1:]) != list(layout["shape"]):
                raise ValueError(
                    f"{name} has shape {shape}, but the policy takes a batch of shape "
                    f"{('N', *layout['shape'])}. For a single one, pass observation[None]."
                )


def as_floats(inputs: Array) -> Array:
    return inputs / np.float32(255) if inputs.dtype == np.uint8 else inputs


def allows_nothing(masks: Array, counts: Sequence[int]) -> Array:
    """The rows that leave no choice for some part of the action."""
    firsts = np.cumsum([0, *counts[:-1]])
    return np.asarray(~np.logical_or.reduceat(masks, firsts, axis=-1).all(-1))


def _records(columns: Mapping[str, Array | None]) -> Array:
    """Named arrays as one, so that a caller can pick and store its rows."""
    given = {name: x for name, x in columns.items() if x is not None}
    kind = [(name, x.dtype, x.shape[1:]) for name, x in given.items()]
    records = np.empty(len(given["frames"]), kind)
    for name, values in given.items():
        records[name] = values
    return records


def _choose(logits: Array, counts: Sequence[int], rngs: Rngs | None) -> tuple[Array, Array]:
    # The largest logit after Gumbel noise is a sample from the softmax.
    noisy = logits if rngs is None else logits + [rng.gumbel(size=sum(counts)) for rng in rngs]
    actions = np.empty((len(logits), len(counts)), np.int64)
    log_probabilities, rows, start = np.zeros(len(logits)), np.arange(len(logits)), 0
    for index, count in enumerate(counts):
        own = logits[:, start : start + count]
        actions[:, index] = chosen = noisy[:, start : start + count].argmax(1)
        log_probabilities += own[rows, chosen] - np.logaddexp.reduce(own, axis=1)
        start += count
    return actions, log_probabilities


def _gaussian(mean: Array, log_std: Array, squash: bool, rngs: Rngs | None) -> tuple[Array, Array]:
    if squash:
        log_std = np.clip(log_std, -20, 2)  # as SAC does in both libraries
    noise = np.zeros_like(mean)
    if rngs is not None:
        noise += [rng.standard_normal(mean.shape[1]) for rng in rngs]
    actions = mean + noise * np.exp(log_std)
    densities = -0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi)
    if squash:
        densities -= 2 * (np.log(2) - np.logaddexp(actions, -actions))  # log of tanh's slope
        actions = np.tanh(actions)
    return actions, densities.sum(1)
