"""One ranking over several envs, from normalised scores, as Agarwal et al. (2021) have it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from orchestrator.compare.groups import Settings, some
from orchestrator.compare.rankings import Comparison, Entry, Ranking
from orchestrator.compare.statistics import Estimate, chance_above_on_average, stratified_iqm
from orchestrator.config.plugins import GROUPS
from orchestrator.policy.layout import Array


@dataclass(frozen=True)
class Aggregate(Ranking):
    """An entry is a method: the groups, one from each env, that have the same settings."""

    tables: Mapping[str, Array] = field(default_factory=dict)
    """Each method's normalised scores, with a row for each seed and a column for each env."""
    envs: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"Over {len(self.envs)} envs: normalised test score"

    def beats(self, one: Entry, other: Entry) -> Estimate:
        return chance_above_on_average([*self.tables[one.name].T], [*self.tables[other.name].T])


def with_aggregate(comparison: Comparison) -> Comparison:
    """Put a ranking over all envs first, if two or more methods were tested on two or more envs."""
    by_env: defaultdict[str, list[Ranking]] = defaultdict(list)
    for ranking in comparison.rankings:
        if ranking.split == "test" and len(ranking.entries) > 1:
            by_env[ranking.env].append(ranking)
    if len(by_env) < 2:
        return comparison
    groups = {env: _normalised(rankings) for env, rankings in by_env.items()}
    keys = _method_keys([[entry.settings for entry, _ in own] for own in groups.values()])
    methods: defaultdict[str, list[tuple[str, Entry, list[float]]]] = defaultdict(list)
    for env, own in groups.items():
        for entry, scores in own:
            methods[_name(entry.settings, keys)].append((env, entry, scores))
    whole = {name: x for name, x in methods.items() if [env for env, *_ in x] == list(groups)}
    warnings = list(comparison.warnings)
    if len(whole) < 2:
        warnings.append(
            f"There is no aggregate over {some(groups)}: that takes two settings, such as two "
            "algorithms, which each have one group of runs on every env. Choose some with runs=."
        )
        return Comparison(comparison.rankings, warnings)
    if left_out := [name for name in methods if name not in whole]:
        warnings.append(f"Left out of the aggregate, not once on every env: {some(left_out)}.")
    entries, tables = [], {}
    for name, found in whole.items():
        _, own_entries, columns = zip(*found, strict=True)
        seeds = min(map(len, columns))
        if seeds < max(map(len, columns)):  # Else the envs with more seeds would weigh more.
            warnings.append(f"The aggregate takes the first {seeds} seeds of {name} on each env.")
        tables[name] = table = np.array([column[:seeds] for column in columns]).T
        runs = [run for entry in own_entries for run in entry.runs[:seeds]]
        steps, seconds = (
            fmean(getattr(x, key) for x in own_entries) for key in ("steps", "seconds")
        )
        entries.append(
            Entry(name, runs, table.mean(1).tolist(), stratified_iqm(table), steps, seconds, {})
        )
    entries.sort(key=lambda entry: -entry.score.value)
    kind = "all", "test", "default", "normalised score", False
    aggregate = Aggregate(*kind, entries, {}, {}, tables, list(groups))
    return Comparison([aggregate, *comparison.rankings], warnings)


def _normalised(rankings: Sequence[Ranking]) -> list[tuple[Entry, list[float]]]:
    """An env's worst run gets 0 and its best 1. With several sets of cases, a run gets its mean."""
    by_run = defaultdict(list)
    for ranking in rankings:
        sign = -1 if ranking.lower_is_better else 1
        scores = {
            run: sign * score
            for entry in ranking.entries
            for run, score in zip(entry.runs, entry.scores, strict=True)
        }
        low, high = min(scores.values()), max(scores.values())
        for run, score in scores.items():
            by_run[run].append((score - low) / (high - low) if high > low else 1.0)
    return [(x, [fmean(by_run[run]) for run in x.runs]) for x in rankings[0].entries]


def _method_keys(envs: Sequence[Sequence[Settings]]) -> list[str]:
    """The fewest keys that tell methods apart, which leaves out what each env's preset sets."""
    every = dict.fromkeys(key for groups in envs for settings in groups for key in settings)
    keys: list[str] = []

    def matched(tried: Sequence[str]) -> int:
        names = [Counter(_name(settings, tried) for settings in groups) for groups in envs]
        return sum(all(name in own for own in names) for name in names[0])

    for key in sorted(every, key=lambda key: key not in GROUPS):
        if matched([*keys, key]) > matched(keys):
            keys.append(key)
    return keys


def _name(settings: Settings, keys: Sequence[str]) -> str:
    return " ".join(f"{key}={settings[key]}" for key in keys if key in settings)
