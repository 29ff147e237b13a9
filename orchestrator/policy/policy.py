"""The Policy role: raw observations in, the env's own actions out.

decision = load_policy("latest").act(observations)  # a row for each env
observations, *_ = envs.step(decision.actions)
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orchestrator.policy.inference import runner
from orchestrator.policy.layout import ActionDecoder, Array, Layout, parts
from orchestrator.policy.network import Network
from orchestrator.policy.preprocessing import Moments, Preprocessing

GROUP = "default"
"""The name of the only group, and so of the only policy, of a task with one agent."""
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
        """Of the discounted return, if rewards were normalised: the scale that values are in."""
        self.preprocessing, self.network, self.action_layout = preprocessing, network, actions
        self._decode = ActionDecoder(actions)
        self._torso, self._outputs = runner(network.actor[:-1]), runner(network.actor[-1:])
        self._critic = runner(network.critic) if network.critic else None
        is_ppo = network.head in ("categorical", "gaussian") and network.critic
        if is_ppo and network.critic[0].weight.shape[1] != network.actor[0].weight.shape[1]:
            self._critic = None  # a centralized one, which needs more than the observation
        self._log_std = runner([network.log_std] if network.log_std else [])

    def act(
        self,
        observations: Any,
        state: Array | None = None,
        episode_starts: Array | None = None,
        rngs: Rngs | None = None,
    ) -> Decision:
        """Act on a batch of raw observations.

        Pass each decision's `state` to the next call, and mark the rows that begin a new episode.
        Actions are the most likely ones, or with `rngs` (a generator per row) they are sampled.
        """
        self._check_shapes(observations)
        starts = None if episode_starts is None else np.asarray(episode_starts, bool)
        frames = self.preprocessing.stack(observations, state, starts)
        inputs = self.preprocessing.normalise(frames)
        if inputs.dtype == np.uint8:
            inputs = inputs / np.float32(255)
        hidden = self._torso(inputs)
        outputs = self._outputs(hidden)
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
            actions, log_probabilities = _gaussian(outputs, self._log_std(hidden), squash, rngs)
        if self._critic is not None:
            reads_action = head in ("squashed_gaussian", "deterministic")
            values = self._critic(np.hstack([inputs, actions]) if reads_action else inputs)[:, 0]
        next_state = frames if self.preprocessing.frame_stack > 1 else None
        return Decision(self._decode(actions), log_probabilities, values, next_state)

    def _check_shapes(self, observations: Any) -> None:
        for name, layout, values in parts(self.preprocessing.layout, observations):
            shape = np.shape(values)
            if not shape or list(shape[1:]) != list(layout["shape"]):
                raise ValueError(
                    f"{name} has shape {shape}, but the policy takes a batch of shape "
                    f"{('N', *layout['shape'])}. For a single one, pass observation[None]."
                )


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
