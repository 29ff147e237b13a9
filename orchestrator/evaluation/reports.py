"""Scores a stored checkpoint beside the baselines, and keeps and shows the outcome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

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

    def rows(self, objective: str) -> list[dict[str, Any]]:
        """The policy's row for each case, with each baseline's objective on that case added."""
        rows = self.policy.rows
        for name, baseline in self.baselines.items():
            for row, outcome in zip(rows, baseline.outcomes, strict=True):
                if objective in outcome.metrics:
                    row.pop(key := f"{name}_{objective}", None)  # from a file of earlier results
                    row[key] = outcome.metrics[objective]
        return rows

    def differences(self, objective: str) -> dict[str, dict[str, float]]:
        """The policy's objective less each baseline's, case by case: the mean, and its 95 %
        interval if there are two cases or more."""
        from orchestrator.support import intervals

        found = {}
        for name, baseline in self.baselines.items():
            pairs = zip(self.policy.outcomes, baseline.outcomes, strict=True)
            values = [
                float(ours.metrics[objective]) - float(theirs.metrics[objective])
                for ours, theirs in pairs
                if objective in ours.metrics and objective in theirs.metrics
            ]
            if values and all(map(math.isfinite, values)):
                ends = zip(("low", "high"), intervals.of_mean(values), strict=True)
                found[name] = {"mean": fmean(values), **(dict(ends) if len(values) > 1 else {})}
        return found


def score_set(
    config: Config, policies: Mapping[str, Policy], set_name: str, cases: Sequence[Case], label: str
) -> Score:
    evaluation = evaluate(config.env, policies, cases, label)
    return Score(evaluation, evaluate_baselines(config.env, set_name, cases), policies)


def write_cases(config: Config, score: Score, run_folder: Path) -> None:
    rows = score.rows(config.env.objective)
    write_rows(run_folder / "evaluations" / f"{score.policy.label}.csv", rows)


def keep(config: Config, score: Score, run_folder: Path) -> None:
    """Write the per-case table, and let plugins draw."""
    write_cases(config, score, run_folder)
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
    for header, *rows in difference_tables(scores, objective):
        print()
        print_table(header, rows)


def difference_tables(scores: Mapping[str, Score], objective: str) -> list[list[list[str]]]:
    """One table with its header, or none if there are no baselines."""
    rows = []
    for set_name, score in scores.items():
        for name, found in score.differences(objective).items():
            mean, *ends = (_figure(score.policy, objective, value) for value in found.values())
            rows.append([set_name, name.replace("_", " "), mean, " to ".join(ends) or "-"])
    return [[["set", "policy minus", objective, "95 % interval, paired"], *rows]] if rows else []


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
