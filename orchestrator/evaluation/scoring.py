"""Scores a policy or a baseline on held-out cases, the same way for every backend."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from orchestrator.envs.batch import info_row
from orchestrator.envs.workers import make_batch
from orchestrator.evaluation.playing import ENDLESS, Decide, play, time_limit
from orchestrator.evaluation.scene_playing import Rule, play_scenes
from orchestrator.policy.policy import GROUP, Decision, Policy
from orchestrator.roles.agents import MultiAgentTask
from orchestrator.roles.evaluation import Evaluation
from orchestrator.roles.task import Case, Episode, Outcome, Task

log = logging.getLogger(__name__)


def evaluate(
    task: Task, players: Policy | Mapping[str, Policy], cases: Sequence[Case], label: str
) -> Evaluation:
    """Score the most likely actions of a policy, or of one for each group."""
    policies = {GROUP: players} if isinstance(players, Policy) else players
    if isinstance(task, MultiAgentTask):
        return Evaluation(label, cases, _outcomes_of_scenes(task, policies, cases))

    def decide(observations: Any, state: Any, starts: Any, _: Any) -> Decision:
        return policies[GROUP].act(observations, state, starts)

    return Evaluation(label, cases, _outcomes(task, decide, cases))


def evaluate_baselines(task: Task, set_name: str, cases: Sequence[Case]) -> dict[str, Evaluation]:
    scored = {}
    for name, baseline in task.baselines(set_name, cases).items():
        outcomes = outcomes_of_rule(task, baseline, cases) if callable(baseline) else baseline
        scored[name] = Evaluation(name, cases, outcomes)
    return scored


def outcomes_of_rule(
    task: Task, rule: Callable[[Any], Any], cases: Sequence[Case]
) -> list[Outcome]:
    if isinstance(task, MultiAgentTask):
        return _outcomes_of_scenes(task, rule, cases)

    def decide(observations: Any, _: Any, starts: Any, __: Any) -> Decision:
        unknown = np.full(len(starts), np.nan)
        return Decision(np.asarray(rule(observations)), unknown, unknown, None)

    return _outcomes(task, decide, cases)


def _copies(task: Task, cases: Sequence[Case]) -> int:
    return min(len(cases), task.evaluation_envs or max(task.num_envs, 32))


def _outcomes_of_scenes(
    task: MultiAgentTask, players: Mapping[str, Policy] | Rule, cases: Sequence[Case]
) -> list[Outcome]:
    outcomes = {}
    for number, episode, returns in play_scenes(task, players, cases, _copies(task, cases)):
        if episode.length == ENDLESS and not task.wrappers.max_episode_steps:
            _say_endless()
        scored = _scored(task, episode)
        by_group = {f"return_{name}": value for name, value in returns.items()}
        outcomes[number] = Outcome({**scored.metrics, **by_group}, scored.details)
    return [outcomes[number] for number in range(len(cases))]


def _outcomes(task: Task, decide: Decide, cases: Sequence[Case]) -> list[Outcome]:
    copies = _copies(task, cases)
    outcomes: dict[int, Outcome] = {}
    returns, lengths = np.zeros(copies), np.zeros(copies, int)
    with closing(make_batch(task, copies)) as env:
        limit = time_limit(task, env)
        for step in play(task, env, decide, cases, limit or ENDLESS):
            returns[step.episode_starts] = lengths[step.episode_starts] = 0
            returns += step.raw_rewards
            lengths += 1
            for copy in np.flatnonzero((step.terminated | step.truncated) & (step.cases >= 0)):
                number, ended = step.cases[copy], bool(step.terminated[copy])
                if limit is None and lengths[copy] == ENDLESS:
                    _say_endless()
                info = info_row(step.info, int(copy))
                episode = Episode(
                    cases[number], float(returns[copy]), int(lengths[copy]), ended, info
                )
                outcomes[number] = _scored(task, episode)
    return [outcomes[number] for number in range(len(cases))]


def _scored(task: Task, episode: Episode) -> Outcome:
    outcome = task.score(episode)
    logged = {
        key: float(np.mean(episode.info[key])) for key in task.log_info if key in episode.info
    }
    metrics = {**outcome.metrics, **logged, "return": episode.raw_return}
    return Outcome({name: float(value) for name, value in metrics.items()}, outcome.details)


@functools.cache
def _say_endless() -> None:
    log.warning(
        "An evaluation episode did not end and was cut after %s steps. "
        "env.wrappers.max_episode_steps sets another limit.",
        f"{ENDLESS:,}",
    )
