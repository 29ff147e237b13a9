"""Scores a stored checkpoint beside the baselines, and keeps and shows the outcome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config import plugins
from orchestrator.evaluation.scoring import evaluate, evaluate_baselines
from orchestrator.policy.policy import Policy
from orchestrator.roles.backend import Config
from orchestrator.roles.evaluation import Evaluation
from orchestrator.roles.task import Case
from orchestrator.support.spreadsheets import write_rows
from orchestrator.support.terminal import number, print_table


@dataclass(frozen=True)
class Score:
    policy: Evaluation
    baselines: Mapping[str, Evaluation]
    policies: Mapping[str, Policy]


def score_set(
    config: Config, policies: Mapping[str, Policy], set_name: str, cases: Sequence[Case], label: str
) -> Score:
    evaluation = evaluate(config.env, policies, cases, label)
    return Score(evaluation, evaluate_baselines(config.env, set_name, cases), policies)


def keep(config: Config, score: Score, run_folder: Path) -> None:
    """Write the per-case table, and let plugins draw."""
    write_rows(run_folder / "evaluations" / f"{score.policy.label}.csv", score.policy.rows)
    (plots := run_folder / "plots").mkdir(exist_ok=True)
    hook = plugins.manager().hook
    hook.orchestrator_evaluated(
        config=config,
        evaluation=score.policy,
        plots=plots,
        baselines=score.baselines,
        policies=score.policies,
    )


def print_scores(scores: Mapping[str, Score], objective: str) -> None:
    header, *rows = score_table(scores, objective)
    print_table(header, rows)


def score_table(scores: Mapping[str, Score], objective: str) -> list[list[str]]:
    """Its first row is the header."""
    metrics = dict.fromkeys(name for score in scores.values() for name in score.policy.means)
    # If the task has an objective of its own, the return says little, so it is not shown.
    others = [name for name in metrics if name not in (objective, "return")]
    by_group = [name for name in others if name.startswith("return_")]
    shows_groups = objective == "return" and len(by_group) > 1
    others = ([name for name in others if name not in by_group] + by_group * shows_groups)[:5]
    rows = []
    for set_name, score in scores.items():
        for name, evaluation in {"policy": score.policy, **score.baselines}.items():
            row = [set_name, f"{len(evaluation.cases):,}", name.replace("_", " ")]
            row += [_figure(evaluation, objective), _interval(evaluation, objective)]
            rows.append(row + [_figure(evaluation, metric) for metric in others])
    return [["set", "cases", "", objective, "95 % interval", *others], *rows]


def _figure(evaluation: Evaluation, metric: str, value: float | None = None) -> str:
    if metric not in evaluation.means:
        return "-"
    value = evaluation.means[metric] if value is None else value
    return f"{100 * value:.1f} %" if evaluation.is_rate(metric) else number(value)


def _interval(evaluation: Evaluation, metric: str) -> str:
    if metric not in evaluation.means or math.isnan((ends := evaluation.interval(metric))[0]):
        return "-"
    low, high = (_figure(evaluation, metric, end) for end in ends)
    return f"{low.removesuffix(' %')} to {high}"
