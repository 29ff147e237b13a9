"""One scene of a task as a PettingZoo parallel env, for other libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from orchestrator.config.compose import compose_config
from orchestrator.envs.batch import info_row
from orchestrator.envs.scenes import MonitoredScenes, idle_actions
from orchestrator.roles.task import Task
from orchestrator.support.errors import UserError
from orchestrator.support.nests import take


def as_pettingzoo(settings: Sequence[str], lives: int = 1) -> "SceneEnv":
    """The env that config words describe, as in `["env=grid", "simulator=sumo"]`.

    Agents are named `<group>_<number>`. PettingZoo lists them all beforehand and lets none come
    back, so `lives` says how many may pass through one slot in an episode.
    """
    return SceneEnv(compose_config(settings).env, lives)


class SceneEnv(ParallelEnv):  # type: ignore[misc]
    def __init__(self, task: Task, lives: int) -> None:
        self.metadata, self.render_mode = {"name": type(task).__name__}, None
        self._scenes = MonitoredScenes(task, 1)
        self._lives, self._is_seeded = lives, False
        self._group_of = {
            f"{name}_{number}": group
            for name, group in self._scenes.groups.items()
            for number in range(group.slots * lives)
        }
        self.possible_agents = list(self._group_of)
        self.agents: list[str] = []
        self._seated: dict[tuple[str, int], str] = {}
        self._arrivals: dict[tuple[str, int], int] = {}

    def observation_space(self, agent: str) -> Any:
        return self._group_of[agent].observation_space

    def action_space(self, agent: str) -> Any:
        return self._group_of[agent].action_space

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> Any:
        if seed is None and not self._is_seeded:
            seed = int(np.random.default_rng().integers(2**30))
        self._scenes.reset(seed, {})
        self._is_seeded, self._seated, self._arrivals = True, {}, {}
        self._admit()
        self._pass_empty_steps()
        self.agents = list(self._seated.values())
        return self._observations(self._seated), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> Any:
        batch = self._idle()
        for (name, slot), agent in self._seated.items():
            batch[name][0, slot] = actions[agent]
        (has_ended,), info = self._scenes.step(batch)
        observations, rewards, ended, cut = self._observations(self._seated), {}, {}, {}
        for (name, slot), agent in list(self._seated.items()):
            group = self._scenes.view[name]
            is_present, rewards[agent] = group.present[0, slot], float(group.rewards[0, slot])
            goes_on = group.going_on[0, slot]
            ended[agent], cut[agent] = not goes_on, bool(goes_on and (has_ended or not is_present))
            if ended[agent] or cut[agent]:
                del self._seated[name, slot]
        if not has_ended:
            self._admit()
            self._pass_empty_steps()
        self.agents = list(self._seated.values())
        for agent, observation in self._observations(self._seated).items():
            if agent not in observations:
                observations[agent], rewards[agent] = observation, 0.0
                ended[agent] = cut[agent] = False
        return observations, rewards, ended, cut, {a: info_row(info, 0) for a in observations}

    def _idle(self) -> dict[str, Any]:
        return {name: idle_actions(group, 1) for name, group in self._scenes.groups.items()}

    def _pass_empty_steps(self) -> None:
        """Step until an agent is present, since to PettingZoo an env with none has ended."""
        while not self._seated and not self._scenes.step(self._idle())[0][0]:
            self._admit()

    def _admit(self) -> None:
        for name, agents in self._scenes.view.items():
            for slot in np.flatnonzero(agents.present[0]).tolist():
                if (name, slot) not in self._seated:
                    life = self._arrivals[name, slot] = self._arrivals.get((name, slot), -1) + 1
                    if life >= self._lives:
                        raise UserError(
                            f"lives={self._lives}: more agents than that pass through one slot of "
                            f"the group '{name}'. Pass a higher number to as_pettingzoo."
                        )
                    self._seated[name, slot] = f"{name}_{life * agents.present.shape[1] + slot}"

    def _observations(self, seated: Mapping[tuple[str, int], str]) -> dict[str, Any]:
        view = self._scenes.view
        return {a: take(view[name].observations, (0, slot)) for (name, slot), a in seated.items()}

    def close(self) -> None:
        self._scenes.close()
