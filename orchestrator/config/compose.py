"""The edge where Hydra is: it picks the config files and parses the overrides.

Values are then set on a plain tree and checked against the dataclasses that the files name. So no
key needs a `+`, plugins register no schemas, and only the chosen plugins' classes are imported.
"""

import copy
import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from orchestrator.config import plugins
from orchestrator.config.identity import other_env, warn_of_other_env
from orchestrator.config.references import resolved
from orchestrator.config.stored import from_tree
from orchestrator.roles.backend import Config
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import CORE
from orchestrator.support.typed import Tree, assign, build_settings, with_defaults

user_dirs: list[Path] = []


class _PluginConfigs(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in user_dirs:
            search_path.prepend("command-line", f"file://{folder}")
        for name, folder in plugins.config_dirs().items():
            if name != CORE:
                search_path.append(name, f"file://{folder}")


def add_config_dir(folder: Path) -> None:
    """Let a folder of the user's own `env/`, `preset/`, ... take part."""
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder}: there is no such folder.")
    user_dirs.append(folder.absolute())
    _composed.cache_clear()


@contextmanager
def hydra_session() -> Iterator[None]:
    """Hydra with the plugins' configs in reach. Its complaints are the user's mistakes."""
    Plugins.instance().register(_PluginConfigs)
    # The calling program may be a Hydra application itself.
    outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(plugins.CORE_CONFIGS), version_base="1.3"):
            yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UserError(
            " ".join(re.split("Config search path|object_type=", str(error))[0].split())
        ) from error
    finally:
        GlobalHydra.instance().hydra = outer


def parse(word: str) -> Override:
    """One override. Text that Hydra's grammar has no room for, such as accents, stays text."""
    key, equals, text = word.partition("=")
    if not equals and not word.startswith("~"):
        raise UserError(f"'{word}' is not a setting. Write key=value, or see --help.")
    for letter in (letter for letter in key if not letter.isascii()):
        raise UserError(
            f"Cannot read '{word}': a key is written in ASCII, and this one has '{letter}' "
            f"({unicodedata.name(letter, 'no known character')}). Type it again without that."
        )
    escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + (m[2] and "\\'"), text)
    quoted = f"{key}='{escaped}'"
    parser = OverridesParser.create()
    try:
        # A run's id may read as a number: 1234e5.
        is_text = key.endswith(".init_from") and not re.search("[,'\"]", text) and text != "null"
        return parser.parse_overrides([quoted if is_text else word])[0]
    except HydraException as error:
        if not re.match(r"[\[{'\"]|\w+\(", text) and re.match(r"\+*[A-Za-z_]", key):
            with suppress(HydraException):
                return parser.parse_overrides([quoted])[0]
        raise UserError(f"Cannot read '{word}': {str(error).splitlines()[0]}") from error


def is_for_hydra(word: str) -> bool:
    return word.lstrip("+~").startswith(("hydra/", "hydra."))


def hydra_config(words: Sequence[str]) -> DictConfig:
    """The config with Hydra's own node, for its launchers. Call it inside `hydra_session`."""
    return hydra.compose("train", list(words), return_hydra_config=True)


@functools.cache
def _composed(name: str, choices: tuple[str, ...]) -> Tree:
    with hydra_session():
        composed = hydra.compose(name, list(choices), return_hydra_config=True)
    tree = cast(Tree, OmegaConf.to_container(composed))
    chosen = tree.pop("hydra")["runtime"]["choices"]
    tree["choices"] = {group: chosen[group] for group in plugins.GROUPS[:4] if chosen.get(group)}
    return tree


def _choice(group: str, value: Any) -> str:
    if value in (None, "none") and group in ("simulator", "preset"):
        return "null"
    if value not in _names(group):
        raise unknown(group, str(value), _names(group))
    return str(value)


def _names(group: str) -> list[str]:
    own = [path.stem for folder in user_dirs for path in (folder / group).glob("*.yaml")]
    return [*plugins.catalogue()[group], *own]


def _sort(words: Sequence[str]) -> tuple[dict[str, str], list[Override]]:
    """The choices of config groups, and the overrides of values."""
    choices, values = {}, []
    for word in words:
        override = parse(word)
        key = override.key_or_group
        if override.is_sweep_override():
            raise UserError(
                f"'{word}' gives several values. Add -m to sweep them, or write a list as [a,b]."
            )
        if is_for_hydra(word):
            raise UserError(f"'{word}' is for sweeps (-m). To move a run, set output_dir=FOLDER.")
        if key in plugins.GROUPS:
            choices[key] = _choice(key, None if override.is_delete() else override.value())
        else:
            values.append(override)
    return choices, values


def _apply(tree: Tree, overrides: Sequence[Override]) -> None:
    for override in overrides:
        if not override.is_delete():
            assign(tree, override.key_or_group, override.value())
            continue
        *path, last = override.key_or_group.split(".")
        node: Any = tree
        for key in path:
            node = node.get(key) if isinstance(node, dict) else None
        if not isinstance(node, dict) or last not in node:
            raise UserError(f"'{override.input_line}': no config file sets this key.")
        del node[last]


def compose_config(words: Sequence[str], stored: Tree | None = None) -> Config:
    """The config that these command-line words describe, from the defaults or a stored config."""
    if stored is not None:
        return _amend(stored, words)
    tree = _written(words)
    return build_settings(
        Config, resolved(with_defaults(Config, tree)) if "${" in repr(tree) else tree
    )


def outline(words: Sequence[str]) -> Tree:
    """Every key that these words lead to, with its value unchecked."""
    tree = with_defaults(Config, _written(words))
    return {key: value for key, value in tree.items() if key != "choices"}


def _written(words: Sequence[str]) -> Tree:
    choices, values = _sort(words)
    tree = _picked(choices, values)
    # A preset that was asked for by name may set the env's id too.
    plain = _picked(choices | {"preset": "null"} if "preset" in choices else choices)
    name = other_env(plain, tree, _installed_env)
    if name and "env" in choices:
        warn_of_other_env(choices["env"], name)
    # A preset for the env's id, as in `Pendulum-v1_sac`, comes before that for its name.
    own_id = tree["env"].get("id") if isinstance(tree.get("env"), dict) else None
    wanted = [f"{stem}_{tree['choices']['algo']}" for stem in (own_id, name) if stem]
    presets = [preset for preset in wanted if preset in _names("preset")]
    if name or presets:
        tree = _picked({"preset": [*presets, "null"][0]} | choices, values)
        tree["choices"]["env"] = name or tree["choices"]["env"]
    return tree


def _picked(choices: dict[str, str], values: Sequence[Override] = ()) -> Tree:
    picks = tuple(f"~{k}" if name == "null" else f"{k}={name}" for k, name in choices.items())
    tree = copy.deepcopy(_composed("train", picks))
    _apply(tree, values)
    return tree


def _installed_env(name: str) -> Tree:
    return _picked({"env": name, "preset": "null"})


def _amend(stored: Tree, words: Sequence[str]) -> Config:
    """A stored config with other values, or on another simulator or backend."""
    choices, values = _sort(words)
    tree = copy.deepcopy(stored)
    for group, name in choices.items():
        if group not in ("simulator", "backend") or name == "null":
            raise UserError(f"{group}={name}: a stored config keeps its {group}. Start a new run.")
        if name != tree.setdefault("choices", {}).get(group):
            tree[group], tree["choices"][group] = component(group, name), name
    _apply(tree, values)
    if renamed := other_env(stored, tree, _installed_env):
        tree.setdefault("choices", {})["env"] = renamed
    return from_tree(tree)


def component(group: str, name: str) -> Tree:
    """What one file of the `simulator`, `backend` or `algo` group says."""
    return cast(Tree, copy.deepcopy(_composed(f"{group}/{name}", ())[group]))
