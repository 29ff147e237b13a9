"""Sorts finished runs into groups that differ only in seed, each named by what sets it apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.config.plugins import GROUPS
from orchestrator.config.stored import LABELS, read_tree, with_later_keys
from orchestrator.runs.folder import Run, Surveyed
from orchestrator.support.errors import UserError
from orchestrator.support.typed import TARGET, as_text, leaves

Settings = Mapping[str, str]
"""Each value of a config as it is typed, by its dotted key. `algo` is that group's choice."""
KEYS_IN_A_NAME = 4
_UNSET = "null"


@dataclass
class Group:
    settings: Settings
    seeds: dict[str, tuple[Run, dict[str, Any]]] = field(default_factory=dict)
    """The run of each seed, with its result."""
    name: str = ""


@dataclass
class Field:
    """The groups that were trained on one env. Only they are set against each other."""

    env: str
    groups: list[Group]
    usual: Settings
    """Settings that differ, and that a name leaves out where it has this value."""


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return "; ".join(listed[:most]) + rest


def gather(surveyed: Surveyed, warnings: list[str]) -> list[Field]:
    """`surveyed` is oldest first. What is left out is added to `warnings`."""
    groups: dict[frozenset[tuple[str, str]], Group] = {}
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for run, result in surveyed:
        if result.get("deleted"):
            left_out["deleted in MLflow"].append(run.name)
            continue
        if result["status"] != "finished":
            left_out[f"not finished ({result['status']})"].append(run.name)
            continue
        try:
            settings = _settings(run)
        except UserError:
            left_out["config.yaml cannot be read"].append(run.name)
            continue
        seed = settings.pop("seed", _UNSET)
        group = groups.setdefault(frozenset(settings.items()), Group(settings))
        if seed in group.seeds:  # A seed counted twice would narrow the interval.
            left_out["a newer run repeats the config and the seed"].append(
                group.seeds[seed][0].name
            )
        group.seeds[seed] = run, result
    warnings += [f"Left out, {reason}: {some(names)}." for reason, names in left_out.items()]
    by_env = defaultdict(list)
    for group in groups.values():
        chosen, own_id = group.settings.get("env", "env"), group.settings.get("env.id")
        by_env[f"{chosen} ({own_id})" if own_id else chosen].append(group)
    return [Field(env, members, _name(members)) for env, members in by_env.items()]


def _settings(run: Run) -> dict[str, str]:
    tree = with_later_keys(read_tree(run.folder / "config.yaml"))
    tree = {key: value for key, value in tree.items() if key not in LABELS}
    pairs = [*(tree.pop("choices", None) or {}).items(), *leaves(tree)]
    # A release that adds an optional key must not split a group in two.
    return {key: as_text(value) for key, value in pairs if value is not None}


def differing(groups: Sequence[Group]) -> list[str]:
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for group in groups:
        for key, value in group.settings.items():
            values[key][value] += 1
    return [key for key, seen in values.items() if max(seen.values()) < len(groups)]


def _name(groups: Sequence[Group]) -> Settings:
    keys: dict[int, list[str]] = {id(group): [] for group in groups}
    for key in differing(groups):
        # Leave `algo.clip_range` out of a name with `algo=ppo`, unless PPO groups differ in it.
        section, peers = key.partition(".")[0], defaultdict(list)
        for group in groups:
            peers[group.settings.get(section) if "." in key else None].append(group)
        for members in peers.values():
            if len({group.settings.get(key) for group in members}) > 1:
                for group in members:
                    keys[id(group)].append(key)
    usual = {}
    if max(map(len, keys.values())) > KEYS_IN_A_NAME:
        seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for group in groups:
            for key in keys[id(group)]:
                seen[key][group.settings.get(key, _UNSET)] += 1
        commonest = {k: tally.most_common(1)[0] for k, tally in seen.items() if k not in GROUPS}
        usual = {key: value for key, (value, count) in commonest.items() if count > 1}
    for group in groups:
        values = {key: group.settings.get(key, _UNSET) for key in keys[id(group)]}
        named = {key: value for key, value in values.items() if usual.get(key) != value}
        if not named:
            named = {key: group.settings.get(key, _UNSET) for key in ("algo", "backend")}
        group.name = " ".join(f"{key}={value}" for key, value in named.items())
    return {key: value for key, value in usual.items() if not key.endswith(TARGET)}
