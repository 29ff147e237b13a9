"""A group's replay buffer and exploration, for DQN."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from orchestrator.envs.masks import allowed_choices
from orchestrator.policy.layout import Array, with_masks
from orchestrator.roles.agents import Agents, Group
from orchestrator.roles.backend import Config
from orchestrator.roles.schedules import value_at
from orchestrator.roles.trainer import ReplayGroupTrainer, Transitions
from orchestrator.training.groups.slots import Slots


class Replay(Slots):
    """A row is one action of one agent. Rows are stored raw, and normalised as they are drawn."""

    saved: ClassVar = {
        **Slots.saved,
        **{name: f"_{name}" for name in ("rng", "steps", "added", "target_step")},
    }

    def __init__(self, config: Config, group: Group, seed: Any) -> None:
        super().__init__(config, group, centralized=False)
        self._rng, self._total = np.random.default_rng(seed), config.train.steps
        self._columns: dict[str, Array] = {}
        self._begun: dict[str, Array] = {}
        self._steps = self._added = self._target_step = 0
        self._random_share = 1.0

    def act(self, trainer: ReplayGroupTrainer) -> Array:
        slots, actions, algo = self._present, self._idle.copy(), self._algo
        if not self._steps // len(slots) % algo.rollout_steps:
            share = value_at(algo.epsilon, min(1.0, self._steps / self._total))
            self._random_share = share if self._steps >= algo.learning_starts else 1.0
        self._steps += len(slots)
        if count := np.count_nonzero(slots):
            allowed = self._allowed(slots)
            random = allowed_choices(allowed, [allowed.shape[1]], self._rng.random((count, 1)))[0]
            explores = self._rng.random(count) < self._random_share
            chosen = np.where(explores, random[:, 0], trainer.act(self._inputs(slots)[0]))
            actions[slots] = self._decode(chosen)
            self._begun = {"frames": self._own.raw(slots), "masks": allowed, "actions": chosen}
        return actions

    def follow(self, trainer: ReplayGroupTrainer, agents: Agents, ended: Array) -> None:
        if (acted := self._take_in(agents, ended)).any():
            outcome = {
                "rewards": self._rewards.unnormalised(agents.rewards[acted]),
                "next_frames": self._own.raw(acted),
                "next_masks": self._allowed(acted),
                "ends": ~agents.going_on[acted],
            }
            count = np.count_nonzero(acted)
            self._put(
                (self._added + np.arange(count)) % self._algo.buffer_size, self._begun | outcome
            )
            self._added += int(count)

    def teach(self, trainer: ReplayGroupTrainer, progress: float) -> Mapping[str, float]:
        algo = self._algo
        if self._steps <= algo.learning_starts or not self._added:
            return {}
        if self._steps - self._target_step >= algo.target_update_every:
            trainer.update_target()
            self._target_step = self._steps
        updates = algo.updates_for(algo.rollout_steps * len(self._present))
        return trainer.learn(self._draw, updates, progress)

    def get_state(self) -> dict[str, Any]:
        used = {name: values[: self._added] for name, values in self._columns.items()}
        return super().get_state() | {"columns": used}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._put(slice(self._added), state["columns"])

    def _allowed(self, slots: Array) -> Array:
        if self._masks is None:
            return np.ones((np.count_nonzero(slots), *self._action_layout["counts"]), bool)
        return np.asarray(self._masks[slots])

    def _put(self, rows: Any, columns: Mapping[str, Array]) -> None:
        for name, values in columns.items():
            if name not in self._columns:
                shape = self._algo.buffer_size, *values.shape[1:]
                self._columns[name] = np.zeros(shape, values.dtype)
            self._columns[name][rows] = values

    def _draw(self) -> Transitions:
        rows = self._rng.integers(
            min(self._added, self._algo.buffer_size), size=self._algo.batch_size
        )
        drawn = {name: values[rows] for name, values in self._columns.items()}
        seen, following = (
            with_masks(
                self._own.preprocessing.normalise(drawn[f"{when}frames"]),
                None if self._masks is None else drawn[f"{when}masks"],
            )
            for when in ("", "next_")
        )
        rewards = self._rewards.normalise(drawn["rewards"]).astype(np.float32)
        return Transitions(seen, drawn["actions"], rewards, following, drawn["ends"])
