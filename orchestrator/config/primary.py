"""A config file of the user's as the starting point: `config=FILE` or `--config-name NAME`."""

import json
import re
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from orchestrator.config import plugins, session
from orchestrator.config.stored import FORMAT, MAX_BYTES, read_config
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.files import check_format
from orchestrator.support.typed import TARGET, Tree

_IN_OUR_DEFAULTS = (*plugins.GROUPS, "hydra/launcher", "hydra/sweeper")


def is_primary(start: Tree | None) -> bool:
    """Whether Hydra must compose `start`. If not, it is a stored config with every value in it."""
    return start is not None and "defaults" in start


def named_config(name: str) -> Path:
    for folder in (*reversed(session.user_dirs), plugins.CORE_CONFIGS):
        if (path := folder / f"{name.removesuffix('.yaml')}.yaml").is_file():
            return path
    if known := [path.stem for folder in session.user_dirs for path in folder.glob("*.yaml")]:
        raise unknown("--config-name", name, known)
    raise UserError(f"--config-name {name}: there is no such config. Add --config-path FOLDER.")


def read_start(path: Path) -> Tree:
    tree = _read(path)
    parts = [tree.get(key) for key in ("env", "algo", "backend")]
    if "format" in tree and all(isinstance(part, dict) and TARGET in part for part in parts):
        return read_config(path)
    check_format({"format": tree.pop("format", FORMAT)}, FORMAT, path)
    if "defaults" in tree and path.absolute().parent not in session.user_dirs:
        session.add_config_dir(path.parent)
    given = tree.pop("defaults", None) or []
    chosen = tree.pop("choices", None) or {}
    if not (isinstance(given, list) and isinstance(chosen, dict)):
        raise UserError(f"In {path}, defaults must be a list, and choices a mapping.")
    # `env: opamp` picks a file, as `env=opamp` does.
    picks = [key for key in plugins.GROUPS if isinstance(tree.get(key, {}), str | None)]
    chosen |= {key: tree.pop(key) for key in picks}
    given += [{key: name} for key, name in chosen.items()]
    with session.as_mistakes(f"In {path}: "):
        nested = OmegaConf.create()
        for key, value in tree.items():  # A key may be dotted, as on the command line.
            OmegaConf.update(nested, str(key), value)
    primary = {"defaults": _on_top_of_ours(given), **session.as_plain(nested)}
    return dict(json.loads(json.dumps(primary, default=str)))


def _read(path: Path) -> Tree:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config.")
        with session.as_mistakes(f"Cannot read the config {path}: "), path.open("rb") as file:
            tree = session.as_plain(OmegaConf.load(file))
    except OSError as error:
        raise UserError(f"Cannot read the config {path}: {error}") from error
    if not (tree and isinstance(tree, dict)):
        raise UserError(f"{path} sets no key. A config has lines such as `seed: 1`.")
    return tree


def _on_top_of_ours(given: list[Any]) -> list[Any]:
    """Our defaults list comes first, so the user's choices among its groups become overrides."""
    entries: list[Any] = []
    overrides = []
    for entry in given:
        key, name = next(iter(entry.items())) if isinstance(entry, dict) and entry else ("", entry)
        group = re.sub(r"^((override|optional) +)*/?", "", str(key))
        if entry in ({"simulator": None}, {"optional preset": "${env}_${algo}"}):
            continue  # Our defaults list already has these, and lets the env choose.
        if group in _IN_OUR_DEFAULTS or str(key).startswith("override "):
            is_off = name == "none" and group in ("simulator", "preset")
            overrides.append({f"override {group}": None if is_off else name})
        else:
            entries.append(entry)
    has_ours = any(x in ("train", "/train") for x in entries)
    first, last = [session.OUR_TRAIN] * (not has_ours), ["_self_"] * ("_self_" not in entries)
    return [*first, *entries, *last, *overrides]
