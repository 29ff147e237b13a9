"""`groups.NAME.split`: a group for each slot, and so a policy for each."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from orchestrator.envs.snapshots import replaced
from orchestrator.policy.layout import Array
from orchestrator.roles.agents import Agents, Group, Scenes
from orchestrator.support.errors import UserError
from orchestrator.support.nests import each_array
from orchestrator.support.resumable import Resumable

MAX_SLOTS = 256


def split_groups(groups: Mapping[str, Group], names: Collection[str]) -> dict[str, Group]:
    found = {name: group for name, group in groups.items() if name not in names}
    for name in (name for name in groups if name in names):
        if (slots := groups[name].slots) > MAX_SLOTS:
            raise UserError(
                f"groups.{name}.split=true would make {slots:,} policies, and the limit is "
                f"{MAX_SLOTS}. Let them share one."
            )
        for part in _parts(name, groups[name]):
            if part in groups:
                raise UserError(
                    f"groups.{name}.split=true would make a group '{part}', and the env has one of "
                    "that name. Rename it."
                )
            found[part] = replace(groups[name], slots=1)
    return found


def _parts(name: str, group: Group) -> list[str]:
    return [f"{name}_{slot}" for slot in range(group.slots)]


class SplitScenes(Resumable):
    saved: ClassVar = {"scenes": "_scenes"}

    def __init__(self, scenes: Scenes, names: Collection[str]) -> None:
        self._scenes, self.num_envs = scenes, scenes.num_envs
        self.groups = split_groups(scenes.groups, names)
        self._parts = {name: _parts(name, x) for name, x in scenes.groups.items() if name in names}

    def __getattr__(self, name: str) -> Any:
        """Pass on optional attributes of the scenes, such as `render`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._scenes, name)

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._scenes = replaced(self._scenes, state["scenes"])

    def reset(self, *, seed: int | None, options: Mapping[str, Any]) -> Mapping[str, Agents]:
        return self._split(self._scenes.reset(seed=seed, options=options))

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Mapping[str, Agents], Array, dict[str, Any]]:
        joined = {
            name: np.concatenate([actions[part] for part in self._parts.get(name, [name])], axis=1)
            for name in self._scenes.groups
        }
        view, ended, info = self._scenes.step(joined)
        return self._split(view), ended, info

    def close(self) -> None:
        self._scenes.close()

    def _split(self, view: Mapping[str, Agents]) -> dict[str, Agents]:
        found = {name: agents for name, agents in view.items() if name not in self._parts}
        for name, parts in self._parts.items():
            given = {key: x for key, x in vars(view[name]).items() if x is not None}
            for slot, part in enumerate(parts):
                found[part] = Agents(**each_array(itemgetter(np.s_[:, slot : slot + 1]), given))
        return found
