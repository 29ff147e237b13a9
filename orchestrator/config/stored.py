"""`config.yaml`: a config with every value written out, which needs no Hydra to be read."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from orchestrator.config.references import as_written, environment_variables, resolved
from orchestrator.roles.backend import Config
from orchestrator.support.errors import UserError
from orchestrator.support.files import check_format
from orchestrator.support.names import current_name, stable_name
from orchestrator.support.typed import TARGET, Tree, build_settings, to_tree

FORMAT = 1
COMPONENTS = ("env", "simulator", "algo", "backend")
LABELS = ("tags", "note")
"""The keys that only describe a run, and change nothing in it."""
MAX_BYTES = 1_000_000
INPUTS = "inputs"
"""A run's copies of the user's files."""
_IN_RUN = f"<run>/{INPUTS}/"
_LATER_KEYS: dict[str, Tree] = {
    "env": {"action_mask": False},
    "train": {"test_checkpoint": "best", "validate_start": False},
    "algo": {"encoder": None, "actor": None, "critic_hidden_sizes": None},
    "backend": {"callbacks": []},
    "orchestrator.PPO": {"memory": "none", "memory_size": 64},
    "orchestrator.SAC": {"learn_temperature": True},
    "orchestrator_circuits.CircuitTask": {"cross_check": True, "survey_again": True},
    "orchestrator_circuits.OpampTask": {"cross_check": True, "survey_again": True},
}
"""Keys added since the first release, by section or class, with the values that older runs had."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """libyaml where there is one: `compare` reads a config for each of a thousand runs."""


def as_tree(config: Config) -> Tree:
    tree: Tree = as_written(to_tree(config))
    for key in COMPONENTS:
        if (component := getattr(config, key)) is not None:
            tree[key] = {TARGET: stable_name(type(component)), **tree[key]}
    return tree


def from_tree(tree: Tree) -> Config:
    """Undo `as_tree`."""
    return build_settings(Config, resolved(tree) if environment_variables(tree) else tree)


def as_yaml(tree: Tree) -> str:
    return yaml.safe_dump({"format": FORMAT, **tree}, sort_keys=False, allow_unicode=True)


def for_json(tree: Tree | None) -> Tree | str | None:
    """JSON would turn a key such as 0 into "0", so a tree with such a key becomes YAML text."""
    is_kept = json.loads(json.dumps(tree)) == tree
    return tree if is_kept else yaml.safe_dump(tree, sort_keys=False)


def from_json(value: Tree | str | None) -> Any:
    """Undo `for_json`."""
    return yaml.load(value, _Loader) if isinstance(value, str) else value


def config_text(config: Config, run_folder: Path) -> str:
    """Paths into the run's own inputs are written so that they follow it when it moves."""
    return as_yaml(_moved(as_tree(config), f"{run_folder / INPUTS}{os.sep}", _IN_RUN))


def read_config(path: Path) -> Tree:
    """The config of a run or a checkpoint, with its paths into `inputs/` made absolute."""
    folder = path.absolute().parent
    run_folder = folder.parents[1] if folder.parent.name == "checkpoints" else folder
    tree: Tree = _moved(read_tree(path), _IN_RUN, f"{run_folder / INPUTS}{os.sep}")
    return tree


def with_later_keys(tree: Tree) -> Tree:
    """A stored config with the keys that its release lacked, at the values that its run had."""
    full = dict(tree)
    for section, keys in _LATER_KEYS.items():
        if isinstance(own := tree.get(section), dict):
            of_its_class = _LATER_KEYS.get(str(own.get(TARGET)), {})
            full[section] = keys | of_its_class | own
    return full


def _moved(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    is_inside = isinstance(value, str) and value.startswith(old)
    return new + Path(value.removeprefix(old)).as_posix() if is_inside else value


def read_tree(path: Path) -> Tree:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config.")
        tree = yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the config {path}: {error}") from error
    check_format(tree, FORMAT, path)
    for component in map(tree.get, COMPONENTS):
        if isinstance(component, dict) and TARGET in component:
            component[TARGET] = current_name(str(component[TARGET]))
    return {key: value for key, value in tree.items() if key != "format"}
