"""The installed plugins and the configs that they bring."""

import functools
import logging
from pathlib import Path

import pluggy

from orchestrator.roles import hooks
from orchestrator.support.errors import UserError
from orchestrator.support.installed import CORE, entries

log = logging.getLogger(__name__)
GROUPS = ("env", "simulator", "algo", "backend", "preset")
_PACKAGE = Path(__file__).parents[1]
# A wheel holds `conf` inside the package; a checkout holds it beside.
CORE_CONFIGS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@functools.cache
def manager() -> pluggy.PluginManager:
    plugins = pluggy.PluginManager(CORE)
    plugins.add_hookspecs(hooks)
    claimed: dict[str, str] = {}
    for entry in entries():
        if claimed.setdefault(entry.name, entry.value) != entry.value:
            raise clash(f"the plugin name '{entry.name}'", claimed[entry.name], entry.value)
        try:
            plugins.register(entry.load(), entry.name)
        except Exception as error:
            log.warning(
                "The plugin '%s' (%s) failed to import and is left out. %s: %s",
                *(entry.name, entry.value, type(error).__name__, error),
            )
    return plugins


def clash(what: str, first: str, second: str) -> UserError:
    return UserError(f"Both '{first}' and '{second}' claim {what}. Uninstall or rename one.")


def config_dirs() -> dict[str, Path]:
    """Each plugin's config folder, after the core's."""
    given = manager().hook.orchestrator_config_dir.get_hookimpls()
    return {CORE: CORE_CONFIGS} | {hook.plugin_name: Path(str(hook.function())) for hook in given}


@functools.cache
def catalogue() -> dict[str, dict[str, str]]:
    """For each config group, its names and the plugin that brings each."""
    found: dict[str, dict[str, str]] = {group: {} for group in (*GROUPS, "hydra/launcher")}
    for plugin, folder in config_dirs().items():
        for group, names in found.items():
            for path in sorted((folder / group).glob("*.yaml")):
                # Hydra would silently take the first of the two on its search path.
                if names.setdefault(path.stem, plugin) != plugin:
                    raise clash(f"{group}={path.stem}", names[path.stem], plugin)
    return found
