"""The part of the preflight that makes the env and plays a few steps in it."""

import copy
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from orchestrator.envs.masks import allowed_choices
from orchestrator.envs.spaces import action_layout
from orchestrator.envs.splitting import split_groups
from orchestrator.evaluation.checker import Findings, check_env
from orchestrator.evaluation.scoring import evaluate
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.policy import GROUP, Decision
from orchestrator.roles.agents import Group
from orchestrator.roles.backend import Config
from orchestrator.roles.task import Task
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError, unknown
from orchestrator.training.groups.settings import check_for_groups, group_spaces

log = logging.getLogger(__name__)


def try_env(config: Config) -> tuple[dict[str, Group], dict[str, Spaces]]:
    """The env's groups, and the spaces that each one's trainer will get."""
    if config.env.has_groups:
        check_for_groups(config)
    elif config.groups:
        raise UserError(
            f"groups.{next(iter(config.groups))}: this env has one agent and no groups. Use the "
            "algo.* and train.* keys."
        )
    groups = _findings(config.training_task).groups
    groups = split_groups(groups, getattr(config.env, "split_groups", ()))
    spaces = group_spaces(config, groups)
    if config.env.has_groups:
        config.backend.check_groups(config, spaces)
    _check_objective(config.env, groups)
    return groups, spaces


def _findings(task: Task) -> Findings:
    findings = check_env(task, steps=50, seconds=0.5)
    if findings.fatal:
        raise UserError(findings.fatal)
    # Unless it stops the run, a value out of bounds is left for training to warn of.
    if (outside := findings.faults.pop("bounds", None)) and task.out_of_bounds == "stop":
        raise UserError(outside)
    for fault in findings.faults.values():
        log.warning("%s", fault)
    for key in set(task.log_info) - findings.info_keys:
        seen = ", ".join(sorted(findings.info_keys)) or "nothing"
        log.warning("env.log_info names '%s'; in its first steps the info had %s.", key, seen)
    return findings


class _Idle:
    """Takes the middle of a Box, and else the first action that is allowed."""

    def __init__(self, group: Group) -> None:
        self._layout = action_layout(group.action_space)

    def act(self, _: Any, __: Any, starts: Array, masks: Array | None) -> Decision:
        chosen = np.zeros((len(starts), math.prod(self._layout["shape"])), int)
        if masks is not None:
            chosen, _ = allowed_choices(masks, self._layout["counts"], chosen)
        return Decision(ActionDecoder(self._layout)(chosen), starts, starts, None)


def _check_objective(task: Task, groups: Mapping[str, Group]) -> None:
    """Play one episode to see whether it reports the metric that the user has named."""

    def at_random(_: Any) -> Any:
        return [groups[GROUP].action_space.sample()]

    if task.objective not in ("return", type(task).objective, *task.always_reports):
        idle = {name: _Idle(group) for name, group in groups.items()}
        players = idle if task.has_groups or task.action_mask else at_random
        cases = next(iter(task.cases("train", 1).values()))
        if task.objective not in (metrics := evaluate(copy.copy(task), players, cases).means):
            raise unknown("env.objective", task.objective, metrics)
