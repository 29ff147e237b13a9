"""Hydra's flags: where the config files are, and showing a config in place of running it."""

import copy
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from hydra.core.global_hydra import GlobalHydra

from orchestrator.config import session
from orchestrator.config.compose import Written, compose_config
from orchestrator.config.overrides import parse
from orchestrator.config.primary import is_primary, named_config, read_start
from orchestrator.config.references import as_written, resolved
from orchestrator.config.stored import FORMAT, as_tree
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.typed import Tree, setting_types

_SHORT = {"-m": "--multirun", "-r": "--run", "-c": "--cfg", "-p": "--package", "-i": "--info"}
_SHORT |= {"-cd": "--config-dir", "-cp": "--config-path", "-cn": "--config-name"}
_CHOICES = {
    "cfg": ("job", "hydra", "all"),
    "info": ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath"),
}
"""The values that these flags take. The first is the default."""


@dataclass
class Flags:
    multirun: bool = False
    run: bool = False
    resolve: bool = False
    cfg: Literal["job", "hydra", "all"] | None = None
    package: str | None = None
    info: str | None = None
    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None

    def start(self, file: Path | None) -> Tree | None:
        """The config to start from, if it is not ours. `file` is that of `config=`."""
        name = self.config_name
        if name and file:
            raise UserError("--config-name and config= both name a config to start from. Keep one.")
        if not (name or file) and session.own_train():
            name = session.TRAIN
        elif not name and self.config_path and Path(self.config_path, "config.yaml").is_file():
            name = "config"
        return read_start(file or named_config(str(name))) if name or file else None


def read_flags(words: Sequence[str]) -> tuple[Flags, list[str]]:
    known = {f"--{key.replace('_', '-')}": key for key in setting_types(Flags)}
    flags, rest, remaining = Flags(), [], list(words)
    while remaining:
        if not (word := remaining.pop(0)).startswith("-"):
            rest.append(word)
            continue
        flag, _, value = word.partition("=")
        if (key := known.get(flag := _SHORT.get(flag, flag))) is None:
            raise unknown("flag", flag, known)
        if is_switch := setting_types(Flags)[key] is bool:
            setattr(flags, key, True)
        elif (
            not value and remaining and not (key in _CHOICES and re.search("^[-~]|=", remaining[0]))
        ):
            value = remaining.pop(0)
        if not is_switch:
            setattr(flags, key, _checked(flag, key, value))
    if (flags.resolve or flags.package) and not flags.cfg:
        raise UserError("--resolve and --package say how a config is shown. Add --cfg job.")
    return flags, rest


def _checked(flag: str, key: str, value: str) -> str:
    if choices := _CHOICES.get(key):
        if value and value not in choices:
            raise unknown(flag, value, choices)
        return value or choices[0]
    if not value:
        raise UserError(f"{flag} has no value. Write one after it.")
    if key in ("config_dir", "config_path"):
        session.add_config_dir(Path(value).expanduser(), flag)
    return value


def show_config(flags: Flags, words: Sequence[str], start: Tree | None, master: Written) -> None:
    """The job's part has every key with its checked value. `--resolve` fills in the rest too."""
    for word in (word for word in words if parse(word).is_sweep_override()):
        raise UserError(f"--cfg shows one config, and '{word}' has several values. Give one.")
    shown: Any = {}
    if flags.cfg != "job":
        node = copy.deepcopy(master.hydra)
        del node["help"], node["hydra_help"]
        if flags.resolve:  # Hydra's own folder has no value here.
            node["runtime"]["output_dir"] = None
            node = resolved(master.tree | {"shown": node}, node, ["shown"])["shown"]
        shown["hydra"] = node
    if flags.cfg != "hydra":
        job = as_tree(compose_config(words, start)) | as_written(master.resolve(master.own_keys()))
        shown |= {"format": FORMAT} | (resolved(job) if flags.resolve else job)
    if flags.package not in (None, "_global_"):
        for key in str(flags.package).split("."):
            if key not in (keys := shown if isinstance(shown, dict) else {}):
                raise unknown("--package", key, map(str, keys))
            shown = keys[key]
        print(f"# @package {flags.package}\n" * isinstance(shown, dict | list), end="")
    text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True)
    print(text.removesuffix("...\n"), end="")


def show_info(kind: str, start: Tree | None, master: Written) -> None:
    values = [
        f"++{x.lstrip('+')}" for x in master.hydra["overrides"]["task"] if re.match(r"\+*\w+\.", x)
    ]
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level
    try:
        with session.hydra_session(start if is_primary(start) else None) as name:
            hydra: Any = GlobalHydra.instance().hydra
            hydra.show_info(kind, name, [*master.picks, *values])
    finally:  # Hydra prints through the root logger.
        root.handlers = handlers
        root.setLevel(level)
