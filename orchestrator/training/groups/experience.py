"""What one learning group sees, does and earns, and the advantages that follow from it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from orchestrator.envs.rewards import RewardShaper
from orchestrator.envs.scenes import idle_actions
from orchestrator.envs.spaces import action_layout, training_preprocessing, training_spaces
from orchestrator.policy.layout import ActionDecoder, Array, with_gains_of, with_masks
from orchestrator.policy.network import Network
from orchestrator.policy.policy import Policy
from orchestrator.policy.preprocessing import Moments, Preprocessing
from orchestrator.roles.agents import Agents, Group
from orchestrator.roles.backend import Config
from orchestrator.roles.trainer import Experience, GroupTrainer
from orchestrator.support.nests import take
from orchestrator.support.resumable import Resumable


@dataclass
class GroupStep:
    """One step of a group. `slots` marks who acted, and the rest has a row for each of them."""

    slots: Array
    observations: Array
    critic_inputs: Array
    actions: Array
    log_probabilities: Array
    values: Array
    rewards: Array
    stays: Array
    """Who acts again in the same episode."""
    last_values: Array
    """For the others, what is still to come: nothing, unless they were cut short."""


def advantages(steps: Sequence[GroupStep], final: Array, gamma: float, decay: float) -> Array:
    """Generalised advantage estimates, along each agent's own life.

    `final` is the value in each slot after the last step.
    """
    values, carried, found = final.copy(), np.zeros(final.shape), []
    for step in reversed(steps):
        ahead = values[step.slots] + decay * carried[step.slots]
        own = step.rewards + gamma * np.where(step.stays, ahead, step.last_values) - step.values
        values[step.slots], carried[step.slots] = step.values, own
        found.append(own)
    return np.concatenate(found[::-1]).astype(np.float32)


class _Frames(Resumable):
    """The stacked frames of each slot, and their running statistics."""

    saved: ClassVar = {"preprocessing": "preprocessing", "frames": "_frames"}

    def __init__(self, preprocessing: Preprocessing, shape: tuple[int, int]) -> None:
        self.preprocessing, self._shape = preprocessing, shape
        self._frames: Array | None = None

    def see(self, observations: object, slots: Array, newcomers: Array) -> None:
        steps = self.preprocessing
        earlier = None if self._frames is None or steps.frame_stack == 1 else self._frames[slots]
        frames = steps.stack(take(observations, slots), earlier, newcomers[slots])
        if self._frames is None:
            self._frames = np.zeros(self._shape + frames.shape[1:], frames.dtype)
        self._frames[slots] = frames
        if steps.moments is not None:
            steps.moments = steps.moments.merged(Moments.of(frames))

    def inputs(self, slots: Array) -> Array:
        assert self._frames is not None
        return self.preprocessing.normalise(self._frames[slots])


class Collector(Resumable):
    """Stands between one group's slots and its trainer, as `TrainingEnv` does for one agent."""

    saved: ClassVar = {
        "own": "_own",
        "state": "_state",
        "rewards": "_rewards",
        "present": "_present",
        "masks": "_masks",
    }

    def __init__(self, config: Config, group: Group, centralized: bool) -> None:
        task, shape = config.env, (config.env.num_envs, group.slots)
        self._own = _Frames(training_preprocessing(task, group.observation_space), shape)
        self._action_layout = action_layout(group.action_space, task.action_mask)
        self._decode, self._idle = ActionDecoder(self._action_layout), idle_actions(group, shape[0])
        self.spaces = training_spaces(task, group.observation_space, group.action_space)
        size = self.spaces.mask_size
        self._masks = np.ones((*shape, size), bool) if size else None
        self._state = None
        if centralized and group.state_space is not None:
            layout = {"kind": "box", "shape": list(group.state_space.shape)}
            moments = Moments.empty(()) if task.wrappers.normalize_observation else None
            self._state = _Frames(Preprocessing(layout, 1, moments), shape)
            self.spaces = replace(self.spaces, state_size=self._state.preprocessing.shape[0])
        self._rewards = RewardShaper(task.wrappers, config.algo, shape)
        self._present = np.zeros(shape, bool)
        self._steps: list[GroupStep] = []

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state({"masks": None, **state})  # Format 1 has none.

    def take_over(self, policy: Policy) -> None:
        ours, theirs = self._own.preprocessing, policy.preprocessing
        ours.layout, ours.moments = with_gains_of(theirs.layout, ours.layout), theirs.moments
        if self._rewards.moments and policy.reward_moments:
            self._rewards.moments = policy.reward_moments

    def policy(self, network: Network) -> Policy:
        preprocessing = copy.copy(self._own.preprocessing)
        return Policy(preprocessing, network, self._action_layout, self._rewards.moments)

    def begin(self, agents: Agents, scenes: Array) -> None:
        """These scenes were reset."""
        fresh = agents.present & scenes[:, None]
        self._see(agents, fresh, fresh)
        self._present, self._rewards.returns[scenes] = agents.present, 0

    def act(self, trainer: GroupTrainer) -> Array:
        slots, actions = self._present, self._idle.copy()
        if count := np.count_nonzero(slots):
            inputs = self._inputs(slots)
            chosen, log_probabilities, values = trainer.act(*inputs)
            actions[slots] = self._decode(chosen)
            unknown = np.zeros(count), np.zeros(count, bool), np.zeros(count)
            self._steps.append(
                GroupStep(slots, *inputs, chosen, log_probabilities, values, *unknown)
            )
        return actions

    def follow(self, trainer: GroupTrainer, agents: Agents, ended: Array) -> None:
        """Take in what came of the last actions."""
        acted, self._present = self._present, agents.present
        goes_on = acted & agents.going_on
        self._see(agents, agents.present | goes_on, ~acted)
        if not acted.any():
            return
        step, stays = self._steps[-1], agents.present & ~ended[:, None]
        rewards = np.where(acted, agents.rewards, 0)
        if self._rewards.moments is not None:
            seen = self._rewards.observe(rewards, ~acted)
            self._rewards.moments = self._rewards.moments.merged(seen)
        step.rewards, step.stays = self._rewards(rewards[acted]), stays[acted]
        step.last_values = self._values(trainer, goes_on & ~stays)[acted]
        self._rewards.returns[~stays] = 0

    def experience(self, trainer: GroupTrainer, gamma: float, decay: float) -> Experience | None:
        """All since the last call, if that is enough for an update."""
        steps, self._steps = self._steps, []
        if sum(len(step.values) for step in steps) < 2:
            return None

        def column(name: str) -> Array:
            return np.concatenate([getattr(step, name) for step in steps])

        observations = column("observations")
        return Experience(
            observations=observations,
            critic_inputs=column("critic_inputs") if self._state else observations,
            actions=column("actions"),
            log_probabilities=column("log_probabilities"),
            values=column("values"),
            advantages=advantages(steps, self._values(trainer, self._present), gamma, decay),
        )

    def _see(self, agents: Agents, slots: Array, newcomers: Array) -> None:
        if slots.any():
            self._own.see(agents.observations, slots, newcomers)
            if self._masks is not None and agents.masks is not None:
                self._masks[slots] = agents.masks[slots]
            if self._state:
                self._state.see(agents.state, slots, newcomers)

    def _inputs(self, slots: Array) -> tuple[Array, Array]:
        own = with_masks(
            self._own.inputs(slots), None if self._masks is None else self._masks[slots]
        )
        return own, np.hstack([own, self._state.inputs(slots)]) if self._state else own

    def _values(self, trainer: GroupTrainer, slots: Array) -> Array:
        values = np.zeros(slots.shape)
        if slots.any():
            values[slots] = trainer.act(*self._inputs(slots))[2]
        return values
