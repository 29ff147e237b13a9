"""Hydra itself: where it looks for config files, and what it composes of them."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from orchestrator.config import plugins
from orchestrator.support.errors import UserError
from orchestrator.support.installed import CORE
from orchestrator.support.typed import Tree

TRAIN = "train"
"""The primary config, unless the user brings one."""
OUR_TRAIN = "_train_"
"""The same file, under a name that no file of the user's hides."""
_PRIMARY = "_primary_"
user_dirs: list[Path] = []


class _PluginConfigs(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in user_dirs:
            search_path.prepend("command-line", f"file://{folder}")
        for name, folder in plugins.config_dirs().items():
            if name != CORE:
                search_path.append(name, f"file://{folder}")


def add_config_dir(folder: Path, flag: str = "--config-dir") -> None:
    """Let a folder of the user's own `env/`, `experiment/`, ... take part."""
    if not folder.is_dir():
        raise UserError(f"{flag} {folder}: there is no such folder.")
    user_dirs.append(folder.absolute())
    for cached in (_composed, _options, group_file):
        cached.cache_clear()


def own_train() -> bool:
    """Whether a file of the user's has the name of our primary config."""
    return any((folder / f"{TRAIN}.yaml").is_file() for folder in user_dirs)


@contextlib.contextmanager
def own_config_dirs() -> Iterator[None]:
    """Folders that are added in the block are forgotten after it."""
    before = list(user_dirs)
    try:
        yield
    finally:
        user_dirs[:] = before


@contextlib.contextmanager
def as_mistakes(prefix: str = "") -> Iterator[None]:
    """Turn errors from Hydra, OmegaConf and YAML into a one-line `UserError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, UnicodeError) as error:
        said = " ".join(dict.fromkeys(str(x) for x in (error, error.__cause__) if x))
        first = re.split("Config search path|object_type=", said)[0]
        first = re.sub(r"(Missing mandatory value:) .*?full_key:", r"\1", first, flags=re.S)
        first = re.sub(f"{_PRIMARY}|{OUR_TRAIN}", "the config", first)
        if re.search(r"Could not override '\w+@", first):
            first += " The file's very first line must be: # @package _global_"
        raise UserError(prefix + " ".join(first.split())) from error


@contextlib.contextmanager
def hydra_session(primary: Tree | None = None) -> Iterator[str]:
    """Hydra with the plugins' configs in reach. Gives the name of the primary config."""
    Plugins.instance().register(_PluginConfigs)
    # The calling program may be a Hydra application itself.
    outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with (
            as_mistakes(),
            hydra.initialize_config_dir(str(plugins.CORE_CONFIGS), TRAIN, version_base="1.3"),
        ):
            if not primary and own_train():
                primary = {"defaults": [OUR_TRAIN]}
            if primary:
                ours = OmegaConf.load(plugins.CORE_CONFIGS / f"{TRAIN}.yaml")
                ConfigStore.instance().store(OUR_TRAIN, ours)
                ConfigStore.instance().store(_PRIMARY, primary)
            yield _PRIMARY if primary else TRAIN
    finally:
        GlobalHydra.instance().hydra = outer


def composed(words: Sequence[str], primary: Tree | None = None, is_sweep: bool = False) -> Tree:
    """The unresolved config with its `hydra` node. It is cached, so copy it before changing it.

    `words` choose among config groups. A sweep may leave a mandatory group open.
    """
    return _composed(tuple(words), json.dumps(primary), is_sweep, tuple(user_dirs))


@functools.cache
def _composed(words: tuple[str, ...], primary: str, is_sweep: bool, _: object) -> Tree:
    with hydra_session(json.loads(primary)) as name:
        mode = RunMode.MULTIRUN if is_sweep else RunMode.RUN
        loader = GlobalHydra.instance().config_loader()
        return as_plain(loader.load_configuration(name, list(words), mode))


@functools.cache
def group_file(group: str, name: str) -> Tree:
    """What one file of a group says. It is shared, so copy it to change it."""
    with hydra_session():
        return cast(Tree, as_plain(hydra.compose(f"{group}/{name}"))[group])


def options(group: str, primary: Tree | None = None, searchpath: Sequence[str] = ()) -> list[str]:
    """The files of a config group. Any other key has none."""
    return _options(group, json.dumps(primary), tuple(searchpath), tuple(user_dirs))


@functools.cache
def _options(group: str, primary: str, searchpath: tuple[str, ...], _: object) -> list[str]:
    with hydra_session(json.loads(primary)) as name:
        loader = GlobalHydra.instance().config_loader()
        return loader.get_group_options(group, config_name=name, overrides=list(searchpath))


def as_plain(config: Any, resolve: bool = False) -> Tree:
    tree = OmegaConf.to_container(
        config, resolve=resolve, throw_on_missing=resolve, enum_to_str=True
    )
    return cast(Tree, tree)


@contextlib.contextmanager
def as_current(tree: Tree, hydra_node: Tree) -> Iterator[DictConfig]:
    """The config that `${hydra:...}` and `HydraConfig.get()` read during the block."""
    holder = HydraConfig.instance()
    outer, config = holder.cfg, OmegaConf.create(tree | {"hydra": hydra_node})
    holder.cfg = config  # type: ignore[assignment]
    try:
        yield config
    finally:
        holder.cfg = outer
