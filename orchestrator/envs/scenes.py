"""Every task as scenes with groups of agents. One agent is a group with one slot.

Checking, scoring and recording know only this form.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Protocol

import numpy as np

from orchestrator.envs.batch import Batch, BoundsGuard
from orchestrator.envs.masks import MaskReader, mask_row, mask_size_of, usable_masks
from orchestrator.envs.scorekeeping import raw_rewards
from orchestrator.envs.snapshots import replaced
from orchestrator.envs.spaces import action_layout
from orchestrator.envs.splitting import SplitScenes
from orchestrator.envs.workers import make_batch
from orchestrator.policy.layout import ActionDecoder, Array, mask_size
from orchestrator.policy.policy import GROUP, MASK_KEY, Decision
from orchestrator.roles.agents import Agents, Group, MultiAgentTask, Scenes
from orchestrator.roles.task import Task
from orchestrator.support.errors import RunError
from orchestrator.support.nests import each_array, take
from orchestrator.support.resumable import Resumable, state_of

View = Mapping[str, Agents]
"""What each group sees after a reset or a step."""


class Decide(Protocol):
    """As `Policy.act`: from observations, the last decision's state and episode starts."""

    def __call__(
        self, seen: Any, state: Any, starts: Array, /, *, masks: Array | None
    ) -> Decision: ...


def make_scenes(task: Task, copies: int) -> Scenes:
    if isinstance(task, MultiAgentTask):
        scenes = task.make_scenes(copies)
        return SplitScenes(scenes, task.split_groups) if task.split_groups else scenes
    return OneAgent(make_batch(task, copies), task.action_mask)


def idle_actions(group: Group, scenes: int) -> Array:
    """A valid action in every slot, to be written over where an agent is present."""
    layout = action_layout(group.action_space)
    zeros = np.zeros((scenes * group.slots, math.prod(layout["shape"])), int)
    return ActionDecoder(layout)(zeros).reshape(scenes, group.slots, *layout["shape"])


def given_masks(agents: Agents) -> Any:
    if agents.masks is None and isinstance(agents.observations, Mapping):
        return agents.observations.get(MASK_KEY)
    return agents.masks


def group_masks(agents: Agents, group: Group, acts: Array, steps: Array) -> Array | None:
    """The group's checked masks, or None for continuous actions. No mask allows everything."""
    layout = action_layout(group.action_space, masked=True)
    if not (size := mask_size(layout)):
        return None
    shape, given = (*acts.shape, size), given_masks(agents)
    if isinstance(given, tuple):
        given = np.concatenate(given, axis=-1)
    if given is not None and np.size(given) != math.prod(shape):
        mask_row(given[0, 0], size)  # This raises the error that explains the wrong size.
    masks = np.ones(shape, bool) if given is None else np.asarray(given, bool).reshape(shape)
    return usable_masks(masks, layout["counts"], acts, steps)


class OneAgent(Resumable):
    """A batch of single-agent envs as `Scenes`."""

    saved: ClassVar = {"batch": "_batch"}

    def __init__(self, batch: Batch, masked: bool = False) -> None:
        self._batch, self.num_envs, self.render = batch, batch.num_envs, batch.render
        self.groups = {GROUP: Group(1, batch.single_observation_space, batch.single_action_space)}
        self.render_mode, self.metadata = batch.render_mode, batch.metadata
        self.time_limit: int | None = getattr(batch, "time_limit", None)
        size = mask_size_of(batch.single_action_space) if masked else 0
        self._masks = MaskReader(self.num_envs, size) if size else None

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> View:
        observations, info = self._batch.reset(seed=seed, options=dict(options))
        present, rewards = np.ones(self.num_envs, bool), np.zeros(self.num_envs)
        return self._view(present, observations, rewards, info, options.get("reset_mask"))

    def step(self, actions: Mapping[str, Any]) -> tuple[View, Array, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._batch.step(actions[GROUP][:, 0])
        return self._view(~terminated, observations, rewards, info), terminated | truncated, info

    def _view(
        self, present: Array, observations: Any, rewards: Array, info: Any, rows: Any = None
    ) -> View:
        """Add the slot axis. Arrays are copied, since an env may reuse them at its next step."""
        arrays = each_array(lambda x: np.array(x)[:, None], (present, observations, rewards))
        if self._masks is None:
            return {GROUP: Agents(*arrays)}
        masks = self._masks.read(self._batch, observations, info, rows)[:, None]
        return {GROUP: replace(Agents(*arrays), masks=masks)}

    def close(self) -> None:
        self._batch.close()


class MonitoredScenes(Resumable):
    """A task's scenes under a time limit, with their latest view and their episodes' totals."""

    saved: ClassVar = {key: key for key in ("guards", "lengths", "returns", "newcomers")}

    def __init__(self, task: Task, copies: int, quiet: bool = False) -> None:
        self._task, self.copies = task, copies
        self.make_env()
        self.groups = dict(self.env.groups)
        self.has_groups = task.has_groups
        self.limit = task.wrappers.max_episode_steps or getattr(self.env, "time_limit", None)
        self.guards = {
            name: BoundsGuard(task, group.observation_space, quiet)
            for name, group in self.groups.items()
        }
        self.view: View = {}
        self.newcomers = {k: np.zeros((copies, x.slots), bool) for k, x in self.groups.items()}
        """The slots whose agent has not acted yet."""
        self.lengths = np.zeros(copies, int)
        self.returns = {name: np.zeros(copies) for name in self.groups}
        """Each group's return so far, from the env's own rewards beneath any wrapper."""

    def make_env(self) -> None:
        self.env = make_scenes(self._task, self.copies)

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        view = self.env.reset(seed=seed, options=options)
        mask = options.get("reset_mask", np.ones(self.copies, bool))
        self.lengths[mask] = 0
        self._show(view, np.zeros(self.copies, bool))
        for name, agents in self.view.items():
            self.returns[name][mask] = 0
            self.newcomers[name] = np.where(mask[:, None], agents.present, self.newcomers[name])

    def step(self, actions: Mapping[str, Array]) -> tuple[Array, dict[str, Any]]:
        """Which scenes have ended, and the info."""
        view, ended, info = self.env.step(actions)
        for name, before in self.view.items():
            earned = np.where(before.present, raw_rewards(view[name].rewards, info), 0).sum(1)
            if np.count_nonzero(np.isfinite(earned)) < len(earned):
                whom = f" the group '{name}'" * self.has_groups
                raise RunError(f"The env gave{whom} a reward that is not finite.")
            self.returns[name] += earned
            self.newcomers[name] = view[name].present & ~before.present
        self.lengths += 1
        self._show(view, ended := ended | (self.lengths >= (self.limit or math.inf)))
        return ended, info

    def _show(self, view: View, ended: Array) -> None:
        shown = {name: self._guarded(name, agents) for name, agents in view.items()}
        for name, agents in shown.items():
            if self._task.action_mask:
                acts = agents.present & ~ended[:, None]
                masks = group_masks(agents, self.groups[name], acts, self.lengths)
                shown[name] = replace(agents, masks=masks)
            elif agents.masks is not None:
                shown[name] = replace(agents, masks=None)
        self.view = shown

    def _guarded(self, name: str, agents: Agents) -> Agents:
        guard = self.guards[name]
        # An empty slot may hold anything, but a lone agent's always holds an observation.
        seen = take(agents.observations, agents.present if self.has_groups else np.s_[:, 0])
        if guard(seen) is seen:
            return agents
        return replace(agents, observations=guard.bounds.clip(agents.observations))

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"view": dict(self.view), "scenes": state_of(self.env)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.env, self.view = replaced(self.env, state["scenes"]), state["view"]
        super().set_state({"newcomers": self.newcomers, **state})  # Format 1 has none.

    def close(self) -> None:
        self.env.close()


class GroupPlayer:
    """Has a policy decide for a group's agents, and keeps each agent's state for it."""

    def __init__(self, decide: Decide, scenes: MonitoredScenes, name: str) -> None:
        self._decide, self._scenes, self._name = decide, scenes, name
        self._idle = idle_actions(scenes.groups[name], scenes.copies)
        self.states: Array | None = None
        self.decision: Decision | None = None
        """The latest, with a row for each agent that was present."""

    def actions(self) -> Array:
        agents, actions = self._scenes.view[self._name], self._idle.copy()
        if np.count_nonzero(present := agents.present):
            states = None if self.states is None else self.states[present]
            starts = self._scenes.newcomers[self._name][present]
            seen = take(agents.observations, present)
            masks = None if agents.masks is None else agents.masks[present]
            self.decision = self._decide(seen, states, starts, masks=masks)
            actions[present], states = self.decision.actions, self.decision.state
            if states is not None:
                if self.states is None:
                    self.states = np.zeros(present.shape + states.shape[1:], states.dtype)
                self.states[present] = states
        return actions
