"""A group's rollouts for PPO, and the advantages that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.roles.agents import Agents, Group
from orchestrator.roles.backend import Config
from orchestrator.roles.trainer import Experience, GroupTrainer
from orchestrator.training.groups.slots import Slots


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
    """The value to bootstrap from for an agent that does not stay: 0 unless it was truncated."""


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


class Collector(Slots):
    def __init__(self, config: Config, group: Group, centralized: bool) -> None:
        super().__init__(config, group, centralized)
        self._steps: list[GroupStep] = []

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
        if not (acted := self._take_in(agents, ended)).any():
            return
        step, stays = self._steps[-1], agents.present & ~ended[:, None]
        step.rewards, step.stays = self._rewards(agents.rewards[acted]), stays[acted]
        step.last_values = self._values(trainer, acted & agents.going_on & ~stays)[acted]

    def teach(self, trainer: GroupTrainer, progress: float) -> Mapping[str, float]:
        experience = self.experience(trainer, self._algo.gamma, self._algo.gae_lambda)
        return trainer.learn(experience, progress) if experience else {}

    def experience(self, trainer: GroupTrainer, gamma: float, decay: float) -> Experience | None:
        """The experience since the last call, or None if it is too little for an update."""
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

    def _values(self, trainer: GroupTrainer, slots: Array) -> Array:
        values = np.zeros(slots.shape)
        if slots.any():
            values[slots] = trainer.act(*self._inputs(slots))[2]
        return values
