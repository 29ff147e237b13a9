"""The MultiAgentTask role: batches of scenes, in which groups of agents come and go.

@dataclass
class Junctions(MultiAgentTask):
    def make_scenes(self, copies: int) -> Scenes:
        return MyScenes(copies)

scenes = Junctions().make_scenes(8)
view = scenes.reset(seed=0, options={})  # view["lights"].observations is [8, slots, ...]
view, ended, info = scenes.step({"lights": actions})
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self

from orchestrator.roles.task import Task
from orchestrator.support.errors import UserError

if TYPE_CHECKING:
    import gymnasium as gym
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Group:
    """Agents that share spaces and a policy. A scene holds up to `slots` of them at a time."""

    slots: int
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    state_space: gym.spaces.Box | None = None
    """What a centralized critic sees beside an agent's observation."""


@dataclass(frozen=True)
class Agents:
    """One group after a reset or a step. Every array starts with the axes `[scenes, slots]`.

    An agent keeps its slot for life. On the step that it leaves, the slot is not `present` and
    holds its last reward and observation; the next agent may enter it one step later. What an
    empty slot holds is ignored, as is its action.
    """

    present: NDArray[Any]
    """Who acts next. When a scene ends, those who are still present are cut short."""
    observations: Any
    rewards: NDArray[Any]
    """The rewards of the agents that were present before the step."""
    truncated: NDArray[Any] | None = None
    """Which of those who left were only cut short, so that the value of their last observation
    stands in for the rest. The others have nothing more to earn."""
    state: NDArray[Any] | None = None
    masks: NDArray[Any] | None = None
    """For `env.action_mask`: true for each action that is allowed. The parts of a MultiDiscrete
    action follow each other. Without it, an `action_mask` in the observations is used."""

    @property
    def going_on(self) -> NDArray[Any]:
        """The agents whose return is not complete: those present, and those only truncated."""
        return self.present if self.truncated is None else self.present | self.truncated


class Scenes(Protocol):
    """A batch of scenes. It gives new arrays each time, and its caller resets what has ended.

    To be filmed, it also has `render_mode`, `metadata` and `render`, as Gymnasium's batches do.
    """

    @property
    def num_envs(self) -> int: ...

    @property
    def groups(self) -> Mapping[str, Group]:
        """The groups by name. A name has only lower-case letters, digits and underscores."""

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Agents]:
        """Begin new episodes, and show all scenes.

        The first call gives a `seed` and resets all. `options` may hold `reset_mask`, a bool per
        scene, and `cases`, a `Case` per scene or None for a new training episode.
        """

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Mapping[str, Agents], NDArray[Any], dict[str, Any]]:
        """The groups, which scenes have ended, and an info whose arrays have a row per scene."""

    def close(self) -> None: ...


@dataclass
class MultiAgentTask(Task):
    """A task that writes `make_scenes` in place of `make_env`.

    A step of one scene counts as one environment step. An episode's return is the sum of all
    agents' rewards. A baseline's rule maps `{group: Agents}` to `{group: actions}`.
    """

    has_groups = True
    needs_state = False
    """Whether a centralized critic will read the state. If not, it may be left out."""
    split_groups = tuple[str, ...]()
    """The groups that the core splits into their slots. The scenes know nothing of it."""

    def with_state(self) -> Self:
        """A copy of this task whose `needs_state` is true."""
        task = copy.copy(self)
        task.needs_state = True
        return task

    def make_scenes(self, copies: int) -> Scenes:
        """Scenes that can be pickled resume in the middle of their episodes."""
        raise NotImplementedError

    def make_env(self, copies: int) -> NoReturn:
        raise UserError("This env has groups of agents. Use its `make_scenes`, or `as_pettingzoo`.")
