"""Tries an env with random actions and names what is wrong with it."""

import contextlib
import copy
import logging
import math
import re
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from orchestrator.envs.batch import as_single, is_native, with_copies
from orchestrator.envs.bounds import Bounds
from orchestrator.envs.masks import SOURCES, allowed_choices
from orchestrator.envs.scenes import View, given_masks, group_masks
from orchestrator.envs.spaces import action_layout, observation_layout
from orchestrator.envs.wrappers import layers, needs_single_envs, wrap
from orchestrator.evaluation.gym_checker import Fatal, StrictEnv, member
from orchestrator.evaluation.vector_checker import COPIES, vector_fault
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.policy import GROUP
from orchestrator.roles.agents import Agents, Group, MultiAgentTask, Scenes
from orchestrator.roles.task import Task, Wrappers
from orchestrator.support.errors import RunError, UserError, warn_once

log = logging.getLogger(__name__)
REPLAYED_STEPS = 10
MAX_GROUPS = 64
MAX_SLOTS = 10_000


@dataclass
class Findings:
    groups: dict[str, Group]
    fatal: str | None = None
    """A fault that no training survives. It ends the check."""
    faults: dict[str, str] = field(default_factory=dict)
    """The first fault of each other kind: `bounds`, `dtype`, `seed`, `statistics`."""
    steps: int = 0
    episodes: int = 0
    info_keys: set[str] = field(default_factory=set)
    offers_mask: bool = False


def check_env(task: Task, steps: int, seconds: float) -> Findings:
    findings = _check_task(task, steps, seconds)
    is_discrete = any("counts" in action_layout(x.action_space) for x in findings.groups.values())
    if not task.action_mask:
        if findings.offers_mask and is_discrete:
            warn_once(
                log,
                "The env offers an action mask, which is not used, so the policy may take actions "
                "that it forbids. To take only allowed ones, add env.action_mask=true.",
            )
    elif not is_discrete:
        raise UserError("env.action_mask=true is for discrete actions, and this env's are a Box.")
    elif task.wrappers.sticky_actions or task.wrappers.max_and_skip > 1:
        raise UserError(
            "env.wrappers.sticky_actions and max_and_skip repeat an action whatever the mask says. "
            "Leave them out, or env.action_mask."
        )
    elif not (findings.offers_mask or findings.fatal):
        raise UserError(f"env.action_mask=true, but the env offers no mask. Give it {SOURCES}.")
    return findings


def _check_task(task: Task, steps: int, seconds: float) -> Findings:
    """Check the bare env before the wrapped one, so that its faults are not blamed on a wrapper."""
    if isinstance(task, MultiAgentTask):
        return _check(_made(task.make_scenes), steps, seconds, task.action_mask)

    def check(made: Any, wrappers: Wrappers) -> Findings:
        env = wrap(as_single(made), wrappers)
        strict = StrictEnv(env, task.log_info, task.action_mask)
        findings = _check(strict, steps, seconds, task.action_mask)
        if any(type(x).__name__ == "NormalizeObservation" for x in (*layers(env), *layers(made))):
            findings.faults["statistics"] = (
                "Gymnasium's NormalizeObservation keeps statistics that no validation, test or "
                "saved policy has, so the policy is scored on other inputs than it learnt from. "
                "Use env.wrappers.normalize_observation=true in its place."
            )
        return findings

    if not needs_single_envs(task.wrappers):
        findings = check(env := _made(task.make_env), Wrappers())
        if isinstance(env, gym.vector.VectorEnv) and is_native(env) and not findings.fatal:
            findings.fatal = _check_batch(task, steps, seconds)
        return findings
    faults = {}
    # A wrapper may be there to make a supported space of one that is not, or to give the mask.
    with contextlib.suppress(UserError):
        bare = check(_made(task.make_env), Wrappers())
        if bare.fatal and (bare.offers_mask or not task.action_mask):
            return bare
        faults = bare.faults
    wrapped = check(_made(task.make_env), task.wrappers)
    wrapped.faults |= faults
    return wrapped


def _check_batch(task: Task, steps: int, seconds: float) -> str | None:
    with contextlib.closing(with_copies(_made(task.make_env, COPIES), COPIES)) as env:
        try:
            return vector_fault(env, steps, seconds)
        except (UserError, RunError):
            raise
        except Exception as error:
            return f"With {COPIES} copies and options['reset_mask'], the env {_raised(error)}"


def _made(make: Callable[[int], Any], copies: int = 1) -> Any:
    try:
        return make(copies)
    except (UserError, RunError):
        raise
    except Exception as error:
        raise UserError(f"Making the env {_raised(error)}") from error


def _raised(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised {type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def _check(scenes: Scenes, steps: int, seconds: float, masked: bool) -> Findings:
    with contextlib.closing(scenes):
        _check_groups(scenes.groups)
        findings = Findings(dict(scenes.groups))
        trial = _Trial(scenes, findings, masked)
        try:
            first = trial.run(steps, seconds)
            counts = findings.steps, findings.episodes
            second = trial.run(min(findings.steps, REPLAYED_STEPS), math.inf)
            findings.steps, findings.episodes = counts
            if not data_equivalence(first, second, exact=True):
                findings.faults["seed"] = (
                    "The env ignores its seed: the same seed and actions gave another episode, so "
                    "runs cannot be repeated. Seed its random numbers in reset; a Gymnasium env "
                    "calls super().reset(seed=seed) and draws from self.np_random."
                )
        except Fatal as error:
            findings.fatal = f"{trial.when}, {error}"
        except (UserError, RunError):
            raise
        except Exception as error:
            findings.fatal = f"{trial.when} the env {_raised(error)}"
        return findings


def _check_groups(groups: Mapping[str, Group]) -> None:
    if not 1 <= len(groups) <= MAX_GROUPS:
        raise UserError(f"The env has {len(groups)} groups. It may have 1 to {MAX_GROUPS}.")
    for name, group in groups.items():
        if not re.fullmatch(r"[a-z0-9_]{1,40}", name):
            raise UserError(
                f"The env has a group '{name}'. Name it with up to 40 lower-case letters, digits "
                "and underscores."
            )
        if not 1 <= group.slots <= MAX_SLOTS:
            raise UserError(
                f"The group '{name}' has {group.slots:,} slots. It may have 1 to {MAX_SLOTS:,}."
            )
        observation_layout(group.observation_space)
        action_layout(group.action_space)


class _Trial:
    """Random play in one scene."""

    def __init__(self, scenes: Scenes, findings: Findings, masked: bool) -> None:
        self._scenes, self._findings, self._masked, self.when = scenes, findings, masked, ""
        self._bounds = {name: Bounds(x.observation_space) for name, x in findings.groups.items()}

    def run(self, steps: int, seconds: float) -> list[Any]:
        """Returns what the agents saw and earned in the first steps.

        The seconds count from the end of the first step, which may have to compile a simulator.
        """
        findings, spaces, deadline = self._findings, {}, math.inf
        for name, group in findings.groups.items():
            spaces[name] = gym.vector.utils.batch_space(
                copy.deepcopy(group.action_space), group.slots
            )
            spaces[name].seed(0)
        (view, history), rng, length = self._reset(0, {}), np.random.default_rng(0), 0
        for step in range(steps):
            findings.steps += 1
            self.when, before = f"At step {findings.steps}", view
            actions = {name: space.sample()[None] for name, space in spaces.items()}
            actions |= self._allowed_actions(view, length, rng) if self._masked else {}
            view, ended, info = self._scenes.step(actions)
            length = 0 if ended[0] else length + 1
            seen = self._inspect(view, before)
            history += seen if step < REPLAYED_STEPS else []
            findings.info_keys.update(map(str, info))
            if ended[0]:
                findings.episodes += 1
                view, _ = self._reset(None, {"reset_mask": ended})
            deadline = min(deadline, time.monotonic() + seconds)
            if time.monotonic() > deadline:
                break
        return history

    def _allowed_actions(self, view: View, length: int, rng: np.random.Generator) -> dict[str, Any]:
        actions = {}
        for name, group in self._findings.groups.items():
            masks = group_masks(view[name], group, view[name].present, np.array([length]))
            if masks is not None:
                layout = action_layout(group.action_space)
                draws = rng.random((group.slots, len(layout["counts"])))
                chosen, _ = allowed_choices(masks[0], layout["counts"], draws)
                actions[name] = ActionDecoder(layout)(chosen)[None]
        return actions

    def _reset(self, seed: int | None, options: Mapping[str, Any]) -> tuple[View, list[Any]]:
        self.when = "At a reset"
        view = self._scenes.reset(seed=seed, options=options)
        return view, self._inspect(view, None)

    def _inspect(self, view: View, before: View | None) -> list[Any]:
        seen, when = [], self.when
        for name, group in self._findings.groups.items():
            self.when = when if name == GROUP else f"{when}, in the group '{name}'"
            _check_axes(agents := view[name], group)
            is_offered = getattr(self._scenes, "offers_mask", given_masks(agents) is not None)
            self._findings.offers_mask |= is_offered
            for bounds, values in _arrays(self._bounds[name], agents.observations):
                _check_shape(bounds.name, values, group, np.shape(values)[2:])
                seen.append(self._inspect_array(bounds, np.asarray(values)[agents.present]))
            seen.append(rewards := agents.rewards[before[name].present] if before else np.zeros(0))
            for reward in rewards[~np.isfinite(rewards)]:
                shown = "NaN" if np.isnan(reward) else reward
                raise Fatal(f"the reward is {shown}. It must be one finite number.")
        return seen

    def _inspect_array(self, bounds: Bounds, rows: Array) -> Array:
        space, faults = bounds.space, self._findings.faults
        if rows.shape[1:] != space.shape:
            raise Fatal(
                f"{bounds.name} has shape {rows.shape[1:]}, but its space has shape {space.shape}. "
                "Change one of the two."
            )
        if rows.dtype != space.dtype and isinstance(space, gym.spaces.Box):
            faults.setdefault(
                "dtype",
                f"{self.when}, {bounds.name} has dtype {rows.dtype}, but its space has "
                f"{space.dtype}. Return np.asarray(observation, np.{space.dtype}).",
            )
        if not np.can_cast(rows.dtype, str(space.dtype), "same_kind"):
            raise Fatal(
                f"{bounds.name} has dtype {rows.dtype}, which does not fit its space's "
                f"{space.dtype}. Change one of the two."
            )
        if fault := bounds.fault(cast := rows.astype(space.dtype)):
            if not bounds.is_finite(cast):
                raise Fatal(f"{fault}. Observations must be finite.")
            advice = "Widen the space, or set env.out_of_bounds=clip."
            faults.setdefault("bounds", f"{self.when}, {fault}. {advice}")
        return rows


def _check_axes(agents: Agents, group: Group) -> None:
    _check_shape("present", agents.present, group, ())
    _check_shape("rewards", agents.rewards, group, ())
    if group.state_space is not None:
        _check_shape("state", agents.state, group, group.state_space.shape)


def _check_shape(label: str, values: Any, group: Group, own: tuple[int, ...]) -> None:
    if np.shape(values) != (1, group.slots, *own):
        raise Fatal(
            f"{label} has shape {np.shape(values)}. Its axes must be the scenes (1 here), the "
            f"slots ({group.slots}), and then those of its space."
        )


def _arrays(bounds: Bounds, value: Any) -> Iterator[tuple[Bounds, Any]]:
    if not bounds.parts:
        yield bounds, value
    for key, part in bounds.parts.items():
        yield from _arrays(part, member(bounds, value, key))
