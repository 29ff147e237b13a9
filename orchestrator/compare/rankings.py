"""Ranks groups by one metric on one set of cases, and says what makes a ranking doubtful."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from orchestrator.compare.groups import Field, Group, Settings, differing, gather, some
from orchestrator.compare.statistics import Estimate, chance_above, interquartile_mean
from orchestrator.roles.task import Task
from orchestrator.runs.folder import Run, Surveyed
from orchestrator.support.errors import unknown

ENOUGH_SEEDS = 5
Scored = tuple[Run, dict[str, Any], float]
_CORE_ENV_KEYS = {field.name for field in dataclasses.fields(Task)}
_WRAPPERS_THAT_CHANGE_THE_GAME = ("max_episode_steps", "sticky_actions", "custom")


@dataclass(frozen=True)
class Question:
    metric: str | None = None
    """By default each run's objective."""
    set_name: str | None = None
    lower_is_better: bool | None = None
    """By default true for an objective that its runs minimise."""


@dataclass(frozen=True)
class Entry:
    """One group in a ranking."""

    name: str
    runs: Sequence[Run]
    scores: Sequence[float]
    score: Estimate
    steps: float
    seconds: float
    settings: Settings


@dataclass(frozen=True)
class Ranking:
    env: str
    split: str
    """`test`, or `validation` for runs that were not tested, as those of a search."""
    set_name: str
    metric: str
    lower_is_better: bool
    entries: Sequence[Entry]
    """Best first."""
    baselines: Mapping[str, float]
    usual: Settings

    @property
    def title(self) -> str:
        split = "test" if self.split == "test" else "best validation"
        where = "" if self.set_name == "default" else f" on {self.set_name}"
        order = ", lower is better" if self.lower_is_better else ""
        return f"{self.env}: {split} {self.metric}{where}{order}"

    @property
    def ranks(self) -> list[int]:
        """Each entry's rank. Equal scores share one, as in 1, 1, 3."""
        ranks = [1]
        for place, (above, entry) in enumerate(pairwise(self.entries), 2):
            is_tie = math.isclose(above.score.value, entry.score.value, rel_tol=1e-12)
            ranks.append(ranks[-1] if is_tie else place)
        return ranks

    def beats(self, one: Entry, other: Entry) -> Estimate:
        higher, lower = (other, one) if self.lower_is_better else (one, other)
        return chance_above(higher.scores, lower.scores)


@dataclass(frozen=True)
class Comparison:
    rankings: Sequence[Ranking]
    warnings: Sequence[str]


def compare(surveyed: Surveyed, question: Question) -> Comparison:
    warnings: list[str] = []
    fields = gather(surveyed, warnings)
    _check_question(fields, question)
    rankings = [ranking for field in fields for ranking in _rank(field, question, warnings)]
    # Test scores come first, as they are the ones to report.
    rankings.sort(key=lambda ranking: ranking.split != "test")
    return Comparison(rankings, list(dict.fromkeys(warnings)))


def _sets(result: dict[str, Any]) -> tuple[str, Mapping[str, Mapping[str, float]]]:
    if result["test"]:
        return "test", result["test"]
    return "validation", (result.get("best") or {}).get("validation", {})


def _check_question(fields: Sequence[Field], question: Question) -> None:
    scored = [_sets(r)[1] for field in fields for g in field.groups for _, r in g.seeds.values()]
    set_names = {name for sets in scored for name in sets}
    metrics = {name for sets in scored for means in sets.values() for name in means}
    if set_names and question.set_name and question.set_name not in set_names:
        raise unknown("set", question.set_name, set_names)
    if metrics and question.metric and question.metric not in metrics:
        raise unknown("metric", question.metric, metrics)


def _rank(field: Field, question: Question, warnings: list[str]) -> Iterator[Ranking]:
    tables: defaultdict[tuple[str, str, str], dict[int, list[Scored]]] = defaultdict(dict)
    unscored = []
    for number, group in enumerate(field.groups):
        for run, result in group.seeds.values():
            (split, sets), metric = _sets(result), question.metric or result["objective"]
            wanted = [question.set_name] if question.set_name else list(sets)
            scores = {name: sets.get(name, {}).get(metric, math.nan) for name in wanted}
            if not scores or not all(map(math.isfinite, scores.values())):
                unscored.append(run.name)
            for name, score in scores.items():
                if math.isfinite(score):
                    tables[split, name, metric].setdefault(number, []).append((run, result, score))
    if unscored:
        warnings.append(f"Left out, the score is missing or not finite: {some(unscored)}.")
    for (split, set_name, metric), table in tables.items():
        groups = [field.groups[number] for number in table]
        entries = [_entry(g, scored) for g, scored in zip(groups, table.values(), strict=True)]
        results = [(run, result) for scored in table.values() for run, result, _ in scored]
        lower = question.lower_is_better
        if lower is None:
            lower = any(x["minimize"] and x["objective"] == metric for _, x in results)
        entries.sort(key=lambda entry: entry.score.value, reverse=not lower)
        baselines = _baselines(results, set_name, metric)
        ranking = Ranking(
            field.env, split, set_name, metric, lower, entries, baselines, field.usual
        )
        warnings += _doubts(ranking, groups, results)
        yield ranking


def _entry(group: Group, scored: Sequence[Scored]) -> Entry:
    runs, results, scores = zip(*scored, strict=True)
    steps, seconds = np.median([(result["steps"], result["seconds"]) for result in results], 0)
    score = interquartile_mean(scores)
    return Entry(group.name, runs, scores, score, float(steps), float(seconds), group.settings)


def _baselines(results: Surveyed, set_name: str, metric: str) -> dict[str, float]:
    seen = defaultdict(list)
    for _, result in results:
        for name, means in result.get("baselines", {}).get(set_name, {}).items():
            if metric in means:
                seen[name].append(means[metric])
    return {name: fmean(values) for name, values in seen.items()}


def _doubts(ranking: Ranking, groups: Sequence[Group], results: Surveyed) -> Iterator[str]:
    if few := [entry for entry in ranking.entries if len(entry.scores) < ENOUGH_SEEDS]:
        counted = some((f"{entry.name} ({len(entry.scores)})" for entry in few), most=3)
        yield (
            f"{ranking.env}: too few seeds in {counted}. With under {ENOUGH_SEEDS}, intervals are "
            "wide, and an outcome that none of the seeds met is easily missed."
        )
    cases = {run.name: result.get("cases", {}).get(ranking.set_name) for run, result in results}
    commonest = Counter(cases.values()).most_common(1)[0][0]
    if odd := [name for name, fingerprint in cases.items() if fingerprint != commonest]:
        yield (
            f"{ranking.title}: runs were scored on different cases, so their scores do not "
            f"compare exactly. Unlike the rest: {some(odd)}."
        )
    versions = {pair for _, result in results for pair in result.get("code", {}).items()}
    if edited := sorted(name for name, n in Counter(x for x, _ in versions).items() if n > 1):
        yield (
            f"{ranking.env}: runs were scored by different versions of the code in {some(edited)}. "
            "An edit may have changed the problem."
        )
    keys = differing(groups)
    if ranking.split == "validation":
        yield (
            f"{ranking.env}: runs without test scores are ranked by their best validation score. "
            "That score also chose the checkpoint, so it is optimistic."
        )
        if "env.validation_cases" in keys:
            yield f"{ranking.title}: runs were scored on different cases (env.validation_cases)."
    if "simulator" in keys:
        keys = [key for key in keys if not key.startswith("simulator.")]
    if changed := [key for key in keys if _changes_the_problem(key)]:
        yield (
            f"{ranking.env}: groups differ in {some(changed)}. That may change the problem, and "
            "not only how it is learnt."
        )


def _changes_the_problem(key: str) -> bool:
    section, *rest = key.split(".")
    if section != "env" or not rest:
        return section == "simulator"
    return rest[0] not in _CORE_ENV_KEYS or rest[-1] in _WRAPPERS_THAT_CHANGE_THE_GAME
