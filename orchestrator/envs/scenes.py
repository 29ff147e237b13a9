"""A task's scenes under the core's time limit, and stored policies acting in them."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from orchestrator.envs.batch import BoundsGuard
from orchestrator.envs.snapshots import replaced
from orchestrator.envs.spaces import action_layout
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.policy import Policy
from orchestrator.roles.agents import Agents, Group, MultiAgentTask
from orchestrator.support.errors import RunError
from orchestrator.support.nests import take
from orchestrator.support.resumable import Resumable, state_of

View = Mapping[str, Agents]


def idle_actions(group: Group, scenes: int) -> Array:
    """A valid action in every slot, to be written over where someone is present."""
    layout = action_layout(group.action_space)
    zeros = np.zeros((scenes * group.slots, math.prod(layout["shape"])), int)
    return ActionDecoder(layout)(zeros).reshape(scenes, group.slots, *layout["shape"])


class Stage(Resumable):
    """Scenes that keep their latest view, and each episode's length and return by group."""

    saved: ClassVar = {"guards": "_guards", "lengths": "lengths", "returns": "returns"}

    def __init__(self, task: MultiAgentTask, copies: int, limit: int | None, quiet: bool) -> None:
        self._scenes, self._limit = task.make_scenes(copies), limit or math.inf
        self.groups, self.copies = dict(self._scenes.groups), copies
        self._guards = {
            name: BoundsGuard(task, group.observation_space, quiet)
            for name, group in self.groups.items()
        }
        self.view: View = {}
        self.lengths = np.zeros(copies, int)
        self.returns = {name: np.zeros(copies) for name in self.groups}

    def reset(self, seed: int | None, options: Mapping[str, Any]) -> None:
        self._show(self._scenes.reset(seed=seed, options=options))
        for totals in (self.lengths, *self.returns.values()):
            totals[options.get("reset_mask", slice(None))] = 0

    def step(self, actions: Mapping[str, Array]) -> tuple[Array, dict[str, Any]]:
        """Which scenes have ended, and the info."""
        view, ended, info = self._scenes.step(actions)
        for name, before in self.view.items():
            earned = np.where(before.present, view[name].rewards, 0).sum(1)
            if not np.isfinite(earned).all():
                raise RunError(f"The env gave the group '{name}' a reward that is not finite.")
            self.returns[name] += earned
        self._show(view)
        self.lengths += 1
        return ended | (self.lengths >= self._limit), info

    def _show(self, view: View) -> None:
        # Clipping, if it is asked for, is part of each policy's preprocessing.
        for name, agents in view.items():
            self._guards[name](take(agents.observations, agents.present))
        self.view = view

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"view": dict(self.view), "scenes": state_of(self._scenes)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._scenes, self.view = replaced(self._scenes, state["scenes"]), state["view"]
        super().set_state(state)

    def close(self) -> None:
        self._scenes.close()


class Actors:
    """A stored policy's most likely actions for whoever is present in one group."""

    def __init__(self, policy: Policy, group: Group, scenes: int) -> None:
        self._policy, self._idle = policy, idle_actions(group, scenes)
        self.seated = np.zeros((scenes, group.slots), bool)
        self.frames: Array | None = None

    def __call__(self, agents: Agents, scene_starts: Array) -> Array:
        present, actions = agents.present, self._idle.copy()
        if present.any():
            newcomers = (~self.seated | scene_starts[:, None])[present]
            frames = None if self.frames is None else self.frames[present]
            decision = self._policy.act(take(agents.observations, present), frames, newcomers)
            actions[present] = decision.actions
            if (stacked := decision.state) is not None:
                if self.frames is None:
                    self.frames = np.zeros(present.shape + stacked.shape[1:], stacked.dtype)
                self.frames[present] = stacked
        self.seated = present
        return actions
