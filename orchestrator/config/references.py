"""Text that a config takes from the environment is stored as `${oc.env:NAME}`, not as its value.

Numbers are stored as they were used.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from omegaconf import OmegaConf

from orchestrator.config.session import as_current, as_mistakes, as_plain
from orchestrator.support.confidential import treat_as_secret
from orchestrator.support.typed import Tree

Place = tuple[str | int, ...]
_WRITTEN_AS: dict[tuple[Place, str], Any] = {}


def environment_variables(tree: Any) -> set[str]:
    """The names of the environment variables that the tree reads with `${oc.env:...}`."""
    return set(re.findall(r"\$\{\s*oc\.env\s*:\W*(\w+)", repr(tree)))


def resolved(tree: Tree, hydra_node: Tree | None = None, keys: Sequence[str] | None = None) -> Tree:
    """The tree, or some of its keys, with its interpolations filled in."""
    tree_keys = [key for key in tree if keys is None or key in keys]
    with as_mistakes(), as_current(tree, hydra_node or {}) as config:
        values = {key: config[key] for key in tree_keys}
        filled = {k: as_plain(x, True) if OmegaConf.is_config(x) else x for k, x in values.items()}
    environment = {k: os.environ[k] for k in environment_variables(tree) if os.environ.get(k)}
    _remember({key: tree[key] for key in tree_keys}, filled, environment)
    return filled


def _remember(written: Any, filled: Any, environment: dict[str, str], place: Place = ()) -> None:
    if isinstance(written, dict | list):
        for key in written if isinstance(written, dict) else range(len(written)):
            _remember(written[key], filled[key], environment, (*place, key))
    elif filled != written and isinstance(filled, str | dict | list):
        # The value may have come from the environment through another key's interpolation.
        named = environment_variables(written)
        if used := {k: x for k, x in environment.items() if k in named or x in str(filled)}:
            # A stored config has neither Hydra's node nor keys of the user's own to refer to.
            stands_alone = not re.search(r"\$\{(?!\s*oc\.(env|decode)\s*:)", written)
            _WRITTEN_AS[place, repr(filled)] = written if stands_alone else _named(filled, used)
            treat_as_secret(list(used))


def _named(value: Any, environment: dict[str, str]) -> Any:
    """With each variable's name in place of its value."""
    if isinstance(value, dict):
        return {key: _named(item, environment) for key, item in value.items()}
    if isinstance(value, list):
        return [_named(item, environment) for item in value]
    names = {text: f"${{oc.env:{name}}}" for name, text in environment.items()}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(pattern, lambda m: names[m[0]], value) if isinstance(value, str) else value


def as_written(value: Any, place: Place = ()) -> Any:
    """Undo `resolved` for what came from the environment."""
    if (place, repr(value)) in _WRITTEN_AS:
        return _WRITTEN_AS[place, repr(value)]
    if isinstance(value, dict):
        return {key: as_written(item, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item, (*place, index)) for index, item in enumerate(value)]
    return value
