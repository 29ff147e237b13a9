"""Whether a stored policy can act in an env whose settings were changed."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gymnasium import Space

from orchestrator.envs.batch import local_batch
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.policy.layout import Layout, parts
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.task import Task
from orchestrator.support.errors import UserError


def check_fit(players: Policy | Mapping[str, Policy], task: Task) -> None:
    policies = {GROUP: players} if isinstance(players, Policy) else players
    if isinstance(task, MultiAgentTask):
        with closing(task.make_scenes(1)) as scenes:
            spaces = {k: (x.observation_space, x.action_space) for k, x in scenes.groups.items()}
    else:
        with closing(local_batch(task, 1)) as env:
            spaces = {GROUP: (env.single_observation_space, env.single_action_space)}
    if set(spaces) != set(policies):
        raise UserError(
            f"The run has policies for {', '.join(policies)}, and this env has the groups "
            f"{', '.join(spaces)}. Leave out the env settings that change them."
        )
    for name, (observations, actions) in spaces.items():
        _check_spaces(policies[name], observations, actions)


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
