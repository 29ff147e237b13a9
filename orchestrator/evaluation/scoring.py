"""Scores a policy or a baseline on held-out cases, the same way for every backend."""

import copy
import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np

from orchestrator.envs.batch import info_row
from orchestrator.envs.scenes import Decide
from orchestrator.evaluation.playing import ENDLESS, CaseRunner, Rule
from orchestrator.policy.policy import GROUP, Policy
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.evaluation import Evaluation
from orchestrator.roles.task import Case, Episode, Outcome, Task
from orchestrator.support.errors import warn_once

log = logging.getLogger(__name__)
_CUT = (
    f"An evaluation episode did not end and was cut after {ENDLESS:,} steps. "
    "env.wrappers.max_episode_steps sets another limit."
)


class Player(Protocol):
    """A `Policy`, or what stands in for one."""

    @property
    def act(self) -> Decide: ...


def evaluate(
    task: Task,
    players: Policy | Mapping[str, Player] | Rule,
    cases: Sequence[Case],
    label: str = "",
) -> Evaluation:
    """Score a baseline's rule, or the most likely actions of a policy or of one for each group."""
    players = {GROUP: players} if isinstance(players, Policy) else players
    deciders = players if callable(players) else {name: _acting(x) for name, x in players.items()}
    # A baseline's rule expects the task's own groups, not split ones.
    if callable(players) and isinstance(task, MultiAgentTask):
        (task := copy.copy(task)).split_groups = ()
    outcomes: dict[int, Outcome] = {}
    with closing(CaseRunner(task, cases, task.evaluation_envs or max(task.num_envs, 32))) as runner:
        for step in runner.play(deciders):
            for scene in np.flatnonzero(step.ended & (runner.playing >= 0)).tolist():
                info = info_row(step.info, scene)
                outcomes[runner.playing[scene]] = _outcome(task, runner, scene, info)
    return Evaluation(label, cases, [outcomes[number] for number in range(len(cases))])


def _acting(player: Player) -> Decide:
    return (player.without_critic() if isinstance(player, Policy) else player).act


def outcomes_of_rule(task: Task, rule: Rule, cases: Sequence[Case]) -> list[Outcome]:
    return list(evaluate(task, rule, cases).outcomes)


def evaluate_baselines(task: Task, set_name: str, cases: Sequence[Case]) -> dict[str, Evaluation]:
    return {
        name: evaluate(task, x, cases, name) if callable(x) else Evaluation(name, cases, x)
        for name, x in task.baselines(set_name, cases).items()
    }


def _outcome(task: Task, runner: CaseRunner, scene: int, info: dict[str, Any]) -> Outcome:
    """The outcome of the episode that has just ended in this scene."""
    scenes, case = runner.scenes, runner.cases[runner.playing[scene]]
    length = int(scenes.lengths[scene])
    if length == ENDLESS and not runner.has_limit:
        warn_once(log, _CUT)
    returns = {f"return_{name}": float(totals[scene]) for name, totals in scenes.returns.items()}
    terminated = not any(agents.going_on[scene].any() for agents in scenes.view.values())
    own = task.score(episode := Episode(case, sum(returns.values()), length, terminated, info))
    logged = {key: np.mean(info[key]) for key in task.log_info if key in info}
    metrics = {**own.metrics, **logged, "return": episode.raw_return}
    metrics |= returns if scenes.has_groups else {}
    return Outcome({name: float(value) for name, value in metrics.items()}, own.details)
