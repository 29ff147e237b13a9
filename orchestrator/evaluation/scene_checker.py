"""Tries a task's scenes with random actions and names what is wrong with them."""

import copy
import re
import time
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator.envs.bounds import Bounds
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.evaluation.checker import Findings, raised
from orchestrator.policy.layout import parts
from orchestrator.roles.agents import Agents, Group, MultiAgentTask, Scenes
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.nests import take

MAX_GROUPS = 64
MAX_SLOTS = 10_000


def check_scenes(task: MultiAgentTask, steps: int, seconds: float) -> Findings:
    """The spaces of the findings are Dicts by group."""
    try:
        with closing(task.make_scenes(1)) as scenes:
            _check_groups(scenes)
            groups = dict(scenes.groups)
            findings = Findings(
                gym.spaces.Dict({name: x.observation_space for name, x in groups.items()}),
                gym.spaces.Dict({name: x.action_space for name, x in groups.items()}),
                groups=groups,
            )
            _play(scenes, findings, steps, time.monotonic() + seconds)
            return findings
    except (UserError, RunError):
        raise
    except Exception as error:
        raise UserError(f"The env {raised(error)}") from error


def _check_groups(scenes: Scenes) -> None:
    if not 1 <= len(scenes.groups) <= MAX_GROUPS:
        raise UserError(f"The env has {len(scenes.groups)} groups. It may have 1 to {MAX_GROUPS}.")
    for name, group in scenes.groups.items():
        if not re.fullmatch(r"[a-z0-9_]{1,40}", name):
            raise UserError(
                f"The env has a group '{name}'. Name it with up to 40 lower-case letters, digits "
                "and underscores."
            )
        if not 1 <= group.slots <= MAX_SLOTS:
            raise UserError(
                f"The group '{name}' has {group.slots:,} slots. It may have 1 to {MAX_SLOTS:,}."
            )
        action_layout(group.action_space)


def _play(scenes: Scenes, findings: Findings, steps: int, deadline: float) -> None:
    spaces = {
        name: gym.vector.utils.batch_space(copy.deepcopy(group.action_space), group.slots)
        for name, group in scenes.groups.items()
    }
    for space in spaces.values():
        space.seed(0)
    view = scenes.reset(seed=0, options={})
    while True:
        for name, group in scenes.groups.items():
            _inspect(name, group, view[name], findings)
        if findings.steps >= steps or (findings.steps and time.monotonic() > deadline):
            return
        view, ended, info = scenes.step({name: x.sample()[None] for name, x in spaces.items()})
        findings.steps += 1
        findings.info_keys.update(info)
        if ended[0]:
            findings.episodes += 1
            view = scenes.reset(seed=None, options={"reset_mask": ended})


def _inspect(name: str, group: Group, agents: Agents, findings: Findings) -> None:
    when = f"At step {findings.steps}, in the group '{name}'"
    layout = observation_layout(group.observation_space)
    arrays: list[tuple[str, Any, Any]] = [
        (label, part["shape"], values) for label, part, values in parts(layout, agents.observations)
    ]
    arrays += [("present", (), agents.present), ("rewards", (), agents.rewards)]
    if group.state_space is not None:
        arrays.append(("state", group.state_space.shape, agents.state))
    for label, shape, values in arrays:
        if np.shape(values) != (1, group.slots, *shape):
            raise UserError(
                f"{when}, {label} has shape {np.shape(values)}. For one scene it must be "
                f"{(1, group.slots, *shape)}: scenes, slots, then its space's shape."
            )
    bounds, seen = Bounds(group.observation_space), take(agents.observations, agents.present)
    if fault := bounds.fault(seen):
        if not bounds.is_finite(seen):
            raise UserError(f"{when}, {fault}. Observations must be finite.")
        advice = "Widen the space, or set env.out_of_bounds=clip."
        findings.faults.setdefault("bounds", f"{when}, {fault}. {advice}")
