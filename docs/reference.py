"""Writes config.md from the schemas: python docs/reference.py"""

import ast
import dataclasses
import inspect
import itertools
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from orchestrator import Algorithm, Backend, Config, Task
from orchestrator.config import plugins
from orchestrator.roles.settings import GroupSettings, Train
from orchestrator.roles.task import Wrappers
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, as_text, setting_types, to_tree

PAGE = Path(__file__).with_name("config.md")
HEAD = """\
# Config reference

`python docs/reference.py` makes this page from the schemas. An env's own file and its preset change
some defaults; `--cfg job` prints what a command would use. A key marked ~ takes a
[schedule](algorithms.md).
"""
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def meanings(schema: type) -> dict[str, str]:
    """The string below each field, in the class or in one of its bases."""
    found = {}
    for base in reversed(schema.__mro__[:-1]):
        (node,) = ast.parse(inspect.getsource(base)).body
        for field, below in itertools.pairwise(node.body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                found[field.target.id] = " ".join(below.value.value.split())
    return {key: text for key, text in found.items() if key in setting_types(schema)}


def allowed(hint: Any) -> Iterator[str]:
    """The choices and bounds in a type."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        yield from (f"`{choice}`" for choice in arguments)
    elif origin is typing.Annotated:
        for rule in (rule for x in arguments[1:] for rule in getattr(x, "metadata", ())):
            yield from (f"{s} {getattr(rule, k):,}" for k, s in _BOUNDS.items() if hasattr(rule, k))
    elif origin is typing.Union:
        yield from itertools.chain.from_iterable(map(allowed, arguments))


def rows(schema: type, prefix: str, base: type | None = None) -> Iterator[str]:
    """The keys that `base` does not have."""
    texts, types = meanings(schema), setting_types(schema)
    for field in dataclasses.fields(schema):
        key = field.name
        if key in texts and key in types and not (base and key in setting_types(base)):
            factory = field.default_factory
            default = field.default if factory is dataclasses.MISSING else factory()
            shown = "" if default is dataclasses.MISSING else f"`{as_text(to_tree(default))}`"
            mark = " ~" * (types[key] == setting_types(Algorithm)["learning_rate"])
            limits = "" if mark else ", ".join(allowed(types[key]))
            cells = f"`{prefix}{key}`{mark}", shown.replace("``", ""), limits, texts[key]
            yield " | ".join(cell.replace("|", "\\|") for cell in cells)


def section(title: str, lines: Iterator[str]) -> str:
    table = "".join(f"| {line} |\n" for line in lines)
    return (
        table
        and f"\n## {title}\n\n| key | default | allowed | meaning |\n|---|---|---|---|\n{table}"
    )


def built_in(group: str) -> dict[type, list[str]]:
    """The schemas of the group's configs, each with the names that choose it."""
    found: dict[type, list[str]] = {}
    for name, plugin in sorted(plugins.catalogue()[group].items()):
        tree = yaml.safe_load((plugins.config_dirs()[plugin] / group / f"{name}.yaml").read_text())
        target = tree.get(group, tree).get(TARGET, "")
        if target.startswith("orchestrator"):
            found.setdefault(locate(target), []).append(name)
    return found


def sections(group: str, base: type | None) -> Iterator[str]:
    """Keys that several configs share, with the same default, are listed once."""
    owners: dict[str, list[str]] = {}
    for schema, names in built_in(group).items():
        for line in rows(schema, f"{group}.", base):
            owners.setdefault(line, []).extend(names)
    for names in dict.fromkeys(map(tuple, owners.values())):
        lines = (line for line, own in owners.items() if tuple(own) == names)
        yield section(f"`{group}={', '.join(sorted(names))}`", lines)


def algorithms() -> str:
    schemas = {names[0]: schema for schema, names in built_in("algo").items()}
    texts = {key: text for schema in schemas.values() for key, text in meanings(schema).items()}
    lines = []
    for key, text in texts.items():
        users: dict[str, list[str]] = {}
        for name, schema in schemas.items():
            for line in rows(schema, "algo."):
                if line.startswith(f"`algo.{key}`"):
                    label, default, limits, _ = line.split(" | ")
                    users.setdefault(default, []).append(name)
        defaults = "; ".join(
            f"{'all' if len(names) == len(schemas) else ', '.join(names)}: {x}"
            for x, names in users.items()
        )
        lines.append(f"{label} | {defaults} | {limits} | {text}")
    return section("Algorithms", iter(lines))


def page() -> str:
    return "".join(
        [
            HEAD,
            section("The run", itertools.chain(rows(Config, ""), rows(Train, "train."))),
            algorithms(),
            section("Groups of agents", rows(GroupSettings, "groups.NAME.")),
            section("Every backend", rows(Backend, "backend.")),
            *sections("backend", Backend),
            section(
                "Every env", itertools.chain(rows(Task, "env."), rows(Wrappers, "env.wrappers."))
            ),
            *sections("env", Task),
            *sections("simulator", None),
        ]
    )


def unexplained() -> list[str]:
    """Keys that would be missing from the page."""
    schemas = [Train, GroupSettings, Wrappers]
    schemas += [x for group in ("env", "algo", "backend", "simulator") for x in built_in(group)]
    keys = {
        (x.__name__, key) for x in schemas for key in setting_types(x).keys() - meanings(x).keys()
    }
    return sorted(f"{name}.{key}" for name, key in keys if key != "wrappers")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    sys.exit(f"No docstring: {', '.join(unexplained())}" if unexplained() else 0)
