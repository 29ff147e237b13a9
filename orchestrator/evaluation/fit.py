"""Whether a stored policy can act in an env whose settings were changed."""

import copy
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gymnasium import Space

from orchestrator.envs.scenes import make_scenes
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.policy.layout import Layout, mask_size, parts
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.roles.agents import Group
from orchestrator.roles.task import Task
from orchestrator.support.errors import UserError


def check_fit(players: Policy | Mapping[str, Policy], task: Task) -> None:
    players = {GROUP: players} if isinstance(players, Policy) else players
    if not task.action_mask and any(mask_size(x.action_layout) for x in players.values()):
        raise UserError("The policy was trained with action masks. Set env.action_mask=true.")
    local = copy.copy(task)
    local.workers = 0
    with closing(make_scenes(local, 1)) as scenes:
        check_groups_fit(players, scenes.groups)


def check_groups_fit(policies: Mapping[str, Policy], groups: Mapping[str, Group]) -> None:
    if set(groups) != set(policies):
        raise UserError(
            f"The run has policies for {', '.join(policies)}, and this env has the groups "
            f"{', '.join(groups)}. Leave out the env settings that change them."
        )
    for name, group in groups.items():
        _check_spaces(policies[name], group.observation_space, group.action_space)


def _check_spaces(policy: Policy, observations: Space[Any], actions: Space[Any]) -> None:
    if (_form(policy.preprocessing.layout), _form(policy.action_layout)) != (
        _form(observation_layout(observations)),
        _form(action_layout(actions)),
    ):
        raise UserError(
            f"The policy was trained on other spaces than this env's {observations} and {actions}. "
            "Leave out the env settings that change them."
        )


def _form(layout: Layout) -> list[object]:
    return [(name, p["kind"], p["shape"], p.get("counts")) for name, p, _ in parts(layout, None)]
