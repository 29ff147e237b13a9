"""What a learning group's agents see and earn, slot by slot, whatever they learn with."""

import copy
from collections.abc import Mapping
from dataclasses import replace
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
from orchestrator.support.nests import take
from orchestrator.support.resumable import Resumable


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

    def raw(self, slots: Array) -> Array:
        assert self._frames is not None
        return np.asarray(self._frames[slots])

    def inputs(self, slots: Array) -> Array:
        return self.preprocessing.normalise(self.raw(slots))


class Slots(Resumable):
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
        self._algo: Any = config.algo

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
        """Start new episodes in the scenes that `scenes` marks, which were just reset."""
        fresh = agents.present & scenes[:, None]
        self._see(agents, fresh, fresh)
        self._present, self._rewards.returns[scenes] = agents.present, 0

    def act(self, trainer: Any) -> Array:
        """An action for every slot."""
        raise NotImplementedError

    def follow(self, trainer: Any, agents: Agents, ended: Array) -> None:
        """Take in what came of the last actions."""
        raise NotImplementedError

    def teach(self, trainer: Any, progress: float) -> Mapping[str, float]:
        """A round of updates after a rollout, if there is enough for one. Gives the losses."""
        raise NotImplementedError

    def _take_in(self, agents: Agents, ended: Array) -> Array:
        """Record a step's observations and rewards. Returns the slots whose agents acted in it."""
        acted, self._present = self._present, agents.present
        self._see(agents, agents.present | (acted & agents.going_on), ~acted)
        if acted.any():
            if self._rewards.moments is not None:
                seen = self._rewards.observe(np.where(acted, agents.rewards, 0), ~acted)
                self._rewards.moments = self._rewards.moments.merged(seen)
            self._rewards.returns[~agents.present | ended[:, None]] = 0
        return acted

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
