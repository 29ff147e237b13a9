"""Everything that can be refused before a run is created."""

import copy
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.config import plugins
from orchestrator.config.compose import component
from orchestrator.policy.policy import GROUP
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.algorithms import OffPolicy
from orchestrator.roles.backend import Backend, Config
from orchestrator.roles.task import Task
from orchestrator.roles.trainer import Spaces
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import require
from orchestrator.support.machine import gigabytes, memory_limit
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, as_text

if TYPE_CHECKING:
    from orchestrator.evaluation.checker import Findings

log = logging.getLogger(__name__)


def support() -> dict[str, type[Backend]]:
    """Each installed backend's class, by its name."""
    names = plugins.catalogue()["backend"]
    return {name: locate(component("backend", name)[TARGET]) for name in names}


def preflight(config: Config, output_dir: Path | None = None, is_local: bool = True) -> None:
    """`output_dir` is where a new run's `train.init_from` is looked for.

    A run that is not for this machine is not held to its memory and devices.
    """
    if config.algo.name not in config.backend.algorithms:
        raise _impossible(config, None)
    if config.train.tensorboard:
        require("tensorboardX", "tensorboard", "train.tensorboard")
    plugins.manager().hook.orchestrator_check(config=config)
    if isinstance(config.env, MultiAgentTask):
        spaces = _try_groups(config, is_local)
    elif config.groups:
        raise UserError(
            f"groups.{next(iter(config.groups))}: this env has one agent and no groups. Use the "
            "algo.* and train.* keys."
        )
    else:
        spaces = {GROUP: _try_env(config)}
        _check_learner(config, spaces[GROUP], 1, is_local)
    if output_dir and any(map(config.source_of, spaces)):
        from orchestrator.training.warm_start import settle_sources

        settle_sources(config, spaces, output_dir)


def _check_learner(config: Config, spaces: Spaces, slots: int, is_local: bool) -> None:
    kind = type(spaces.action).__name__
    if kind not in config.backend.algorithms[config.algo.name]:
        raise _impossible(config, kind)
    _check_updates(config)
    if is_local:
        _check_memory(config, spaces, slots)
    config.backend.check(config if is_local else replace(config, device="auto"), spaces)


def _impossible(config: Config, kind: str | None) -> UserError:
    algo, backend = config.algo.name, config.choices.get("backend", "this backend")
    if kind is None:
        others = [f"backend={name}" for name, cls in support().items() if algo in cls.algorithms]
        fixes = [f"algo={name}" for name in config.backend.algorithms]
        return UserError(
            f"backend={backend} has no algo={algo}. Use {' or '.join(others) or 'another backend'}"
            f", or keep the backend with {', '.join(fixes)}."
        )
    pairs = [
        f"backend={name} with algo={'|'.join(fitting)}"
        for name, cls in support().items()
        if (fitting := [a for a, kinds in cls.algorithms.items() if kind in kinds])
    ]
    takes = " or ".join(config.backend.algorithms[algo])
    return UserError(
        f"algo={algo} takes {takes} actions, and this env's are {kind}. These work: "
        f"{'; '.join(pairs)}."
    )


def _try_groups(config: Config, is_local: bool) -> dict[str, Spaces]:
    from orchestrator.envs.scenes import idle_actions
    from orchestrator.training.groups.settings import check_for_groups, group_spaces

    check_for_groups(config)
    groups = _findings(config.env).groups
    spaces = group_spaces(config, groups)
    config.backend.check_groups(config, spaces)
    for name, group in groups.items():
        if not config.group(name).frozen:
            _check_learner(config.for_group(name), spaces[name], group.slots, is_local)
    _check_objective(config.env, lambda _: {k: idle_actions(x, 1) for k, x in groups.items()})
    return spaces


def _try_env(config: Config) -> Spaces:
    from orchestrator.envs.spaces import action_layout, backend_spaces, training_preprocessing

    findings = _findings(config.env)
    _check_objective(config.env, lambda _: [findings.action_space.sample()])
    preprocessing = training_preprocessing(config.env, findings.observation_space)
    return backend_spaces(preprocessing, action_layout(findings.action_space))


def _findings(task: Task) -> "Findings":
    from orchestrator.evaluation.checker import check_env

    findings = check_env(task, steps=50, seconds=0.5)
    if findings.fatal:
        raise UserError(findings.fatal)
    # Otherwise training says it, once.
    if (outside := findings.faults.pop("bounds", None)) and task.out_of_bounds == "stop":
        raise UserError(outside)
    for fault in findings.faults.values():
        log.warning("%s", fault)
    for key in set(task.log_info) - findings.info_keys:
        seen = ", ".join(sorted(findings.info_keys)) or "nothing"
        log.warning("env.log_info names '%s'; in its first steps the info had %s.", key, seen)
    return findings


def _check_objective(task: Task, rule: Callable[[Any], Any]) -> None:
    from orchestrator.evaluation.scoring import outcomes_of_rule

    if task.objective not in ("return", type(task).objective):
        cases = next(iter(task.cases("train", 1).values()))
        (outcome,) = outcomes_of_rule(copy.copy(task), rule, cases)
        if task.objective not in outcome.metrics:
            raise unknown("env.objective", task.objective, outcome.metrics)


def _check_updates(config: Config) -> None:
    algo = config.algo
    steps = algo.rollout_steps * config.env.num_envs
    if isinstance(algo, OffPolicy):
        wanted = algo.updates_per_step * steps
        if not math.isclose(algo.updates_for(steps), wanted, rel_tol=0.1):
            raise UserError(
                f"algo.updates_per_step={algo.updates_per_step} is {wanted:.2g} updates for a "
                f"rollout of {steps} steps, and it must be near a whole number. Raise "
                "algo.rollout_steps."
            )


def _check_memory(config: Config, spaces: Spaces, slots: int) -> None:
    algo = config.algo
    observation_bytes = spaces.observation.low.nbytes + 4 * spaces.state_size
    if isinstance(algo, OffPolicy):
        key, rows = f"algo.buffer_size={algo.buffer_size}", 2 * algo.buffer_size
    else:
        key = f"algo.rollout_steps={algo.rollout_steps} with env.num_envs={config.env.num_envs}"
        rows = 2 * algo.rollout_steps * config.env.num_envs * slots
    shape, limit = spaces.observation.shape, memory_limit()
    widths = [*(shape if len(shape) == 1 else ()), *algo.hidden_sizes]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    # An actor and a critic in float32, each with its gradients and Adam's two moments.
    needs = {
        key: rows * (observation_bytes + 16),
        f"algo.hidden_sizes={as_text(algo.hidden_sizes)}": 2 * 4 * 4 * weights,
    }
    if (needed := sum(needs.values())) > limit.room_bytes:
        largest = max(needs, key=needs.__getitem__)
        raise UserError(
            f"{largest} needs about {gigabytes(needed)}, and the limit is {limit.name}. Lower it, "
            "or make the observations smaller."
        )
