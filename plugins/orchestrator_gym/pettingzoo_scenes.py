"""Copies of a PettingZoo parallel env as scenes, with a slot for each possible agent."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import create_empty_array

from orchestrator import Agents, Group, RunError, UserError
from orchestrator.toolkit.envs import (
    Array,
    add_info,
    check_picklable,
    each_array,
    mask_row,
    mask_size_of,
    offered_mask,
    take,
)
from orchestrator.toolkit.support import Resumable


def _plain(name: object) -> str:
    return re.sub(r"[^a-z0-9]+", "_", str(name).lower()).strip("_")


def group_agents(env: Any, patterns: Mapping[str, Sequence[str]]) -> dict[str, list[Any]]:
    """`red_0` and `red_1` are the group `red`, unless their spaces differ."""
    if not len(getattr(env, "possible_agents", ())):
        raise UserError("The env needs `possible_agents`, a list of all who may ever take part.")

    def are_alike(agents: Sequence[Any]) -> bool:
        spaces = [(env.observation_space(agent), env.action_space(agent)) for agent in agents]
        return all(pair == spaces[0] for pair in spaces)

    groups, left = {}, list(env.possible_agents)
    for name, own in patterns.items():
        groups[name] = [a for a in left if any(fnmatch.fnmatchcase(str(a), x) for x in own)]
        if not groups[name] or not are_alike(groups[name]):
            raise UserError(
                f"env.members.{name}={list(own)} must match one or more agents, all with the same "
                f"spaces. Those in no earlier group are {', '.join(map(str, left[:30]))}."
            )
        left = [agent for agent in left if agent not in groups[name]]
    by_stem = defaultdict(list)
    for agent in left:
        by_stem[re.sub(r"_?\d+$", "", _plain(agent)) or "agent"].append(agent)
    for stem, agents in by_stem.items():
        found = [(stem, agents)] if are_alike(agents) else [(_plain(a), [a]) for a in agents]
        for name, members in found:
            if groups.setdefault(name, members) != members:
                raise UserError(
                    f"Two groups of agents would be called '{name}'. Name one of them with "
                    f"env.members.NAME=[{members[0]}]."
                )
    return groups


class ParallelScenes(Resumable):
    saved: ClassVar = {"envs": "_envs", "observations": "_observations", "live": "_live"}

    def __init__(
        self,
        envs: Sequence[Any],
        patterns: Mapping[str, Sequence[str]],
        needs_state: bool,
        masked: bool = False,
    ) -> None:
        self._envs, self.num_envs, first = envs, len(envs), envs[0]
        self.render_mode = getattr(first, "render_mode", None)
        self.metadata = getattr(first, "metadata", {})
        members = group_agents(first, patterns)
        self._seats = {a: (name, n) for name, own in members.items() for n, a in enumerate(own)}
        self._has_state = getattr(first, "state_space", None) is not None
        self._state_space = self._space_of_state() if needs_state else None
        self.groups = {
            name: Group(
                len(own),
                first.observation_space(own[0]),
                first.action_space(own[0]),
                self._state_space,
            )
            for name, own in members.items()
        }
        self._observations: list[Mapping[Any, Any]] = [{}] * len(envs)
        self._live: list[list[Any]] = [[]] * len(envs)
        self._infos: list[Mapping[Any, Any]] = [{}] * len(envs)
        self._masked, self.offers_mask = masked, False

    def _space_of_state(self) -> gym.spaces.Box:
        """The env's own state space, or else every agent's observation side by side."""
        env = self._envs[0]
        spaces = [env.state_space] if self._has_state else map(env.observation_space, self._seats)
        return gym.spaces.Box(-np.inf, np.inf, (sum(map(gym.spaces.flatdim, spaces)),))

    def _state(self, scene: int) -> Array:
        env, seen = self._envs[scene], self._observations[scene]
        if self._has_state:
            return np.asarray(gym.spaces.flatten(env.state_space, env.state()))
        spaces = {agent: env.observation_space(agent) for agent in self._seats}
        return np.concatenate(
            [
                gym.spaces.flatten(x, seen[a]) if a in seen else np.zeros(gym.spaces.flatdim(x))
                for a, x in spaces.items()
            ]
        )

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> dict[str, Agents]:
        cases = options.get("cases") or [None] * self.num_envs
        for scene in np.flatnonzero(options.get("reset_mask", [True] * self.num_envs)).tolist():
            env, case = self._envs[scene], cases[scene]
            own = int(case["seed"]) if case else None if seed is None else seed + scene
            self._observations[scene], self._infos[scene] = env.reset(seed=own)
            self._live[scene] = list(env.agents)
        return self._view()

    def step(self, actions: Mapping[str, Array]) -> tuple[dict[str, Agents], Array, dict[str, Any]]:
        results, info = [], dict[str, Any]()
        for scene, env in enumerate(self._envs):
            seats = {agent: self._seats[agent] for agent in self._live[scene]}
            seen, rewards, ended, cut, infos = env.step(
                {agent: actions[name][scene, slot] for agent, (name, slot) in seats.items()}
            )
            self._infos[scene] = infos
            # Some envs give a truncated agent no last observation, so use its previous one.
            before = self._observations[scene]
            self._observations[scene] = {a: before[a] for a in seats if cut.get(a)} | dict(seen)
            self._live[scene] = [a for a in env.agents if not (ended.get(a) or cut.get(a))]
            for agent, seat in seats.items():
                is_cut = cut.get(agent) and not ended.get(agent)
                results.append((scene, *seat, rewards.get(agent, 0), bool(is_cut)))
            add_info(info, _shared(infos), scene, self.num_envs)
        view: dict[str, Any] = self._view()
        for scene, name, slot, reward, is_cut in results:
            view[name].rewards[scene, slot], view[name].truncated[scene, slot] = reward, is_cut
        return view, np.array([not live for live in self._live]), info

    def _view(self) -> dict[str, Agents]:
        states, view = None, {}
        if self._state_space is not None:
            states = np.array([*map(self._state, range(self.num_envs))], np.float32)
        for name, group in self.groups.items():
            shape, size = (
                (self.num_envs, group.slots),
                self._masked and mask_size_of(group.action_space),
            )
            blank = create_empty_array(group.observation_space, self.num_envs * group.slots)
            view[name] = Agents(
                present=np.zeros(shape, bool),
                observations=each_array(lambda x, s=shape: x.reshape(s + x.shape[1:]), blank),
                rewards=np.zeros(shape),
                truncated=np.zeros(shape, bool),
                state=None if states is None else np.repeat(states[:, None], group.slots, 1),
                masks=np.ones((*shape, size), bool) if size else None,
            )
        for scene, (seen, live) in enumerate(zip(self._observations, self._live, strict=True)):
            for agent in live:
                if agent not in self._seats or agent not in seen:
                    raise RunError(
                        f"The env lists {agent!r} in `agents`. It must also be in "
                        "`possible_agents`, and be given an observation."
                    )
            for agent in seen.keys() & self._seats.keys():
                name, slot = self._seats[agent]
                place = take(view[name].observations, (scene, slice(slot, slot + 1)))
                each_array(_fill, place, seen[agent])
                view[name].present[scene, slot] = agent in live
                self._read_mask(scene, agent, view[name], slot)
        return view

    def _read_mask(self, scene: int, agent: Any, agents: Agents, slot: int) -> None:
        info = (self._infos[scene] or {}).get(agent)
        given = offered_mask(
            None, self._observations[scene][agent], info if isinstance(info, dict) else {}
        )
        if given is not None:
            self.offers_mask = True
            if agents.masks is not None:
                agents.masks[scene, slot] = mask_row(given, agents.masks.shape[2])

    def render(self) -> list[Any]:
        return [env.render() for env in self._envs]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def get_state(self) -> dict[str, Any]:
        check_picklable(self._envs[0])
        return super().get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.close()
        super().set_state(state)


def _fill(place: Array, values: Any) -> None:
    if np.shape(values) != place.shape[1:]:
        raise UserError(
            f"The env gave an observation of shape {np.shape(values)}, but its space has shape "
            f"{place.shape[1:]}. Change one of the two."
        )
    place[0] = values


def _shared(infos: Mapping[Any, Any]) -> dict[str, float]:
    """The mean of each number in the agents' infos, over the agents that report it."""
    numbers = defaultdict(list)
    for own in infos.values():
        for key, value in own.items() if isinstance(own, dict) else ():
            if isinstance(value, int | float | np.number | np.bool_):
                numbers[key].append(float(value))
    return {key: float(np.mean(values)) for key, values in numbers.items()}
