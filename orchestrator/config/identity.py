"""Which env a config really runs. An override such as `env.id=` can change it to another."""

import logging
from collections.abc import Callable

from orchestrator.config import plugins
from orchestrator.roles.backend import Config
from orchestrator.support.errors import warn_once
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, Tree, with_defaults

log = logging.getLogger(__name__)
_NAMING_KEYS = ("id", "file", "builtin")
"""The `env.*` keys that say which env runs. The first that is set holds."""


def other_env(before: Tree, after: Tree, written: Callable[[str], Tree]) -> str | None:
    """The name for what `after` runs, if that is not the env of `before`.

    It is the installed env that runs the same, as `tia` for `env.builtin=tia`, or else the one that
    leaves it open, as `gym` for any id. `written` gives the config of an installed env.
    """
    old, new = before.get("env"), after.get("env")
    if not (isinstance(old, dict) and isinstance(new, dict) and TARGET in old and TARGET in new):
        return None
    if all(old.get(key) == new.get(key) for key in (TARGET, *_NAMING_KEYS)):
        return None
    (old_class, old_subject), (new_class, subject) = _identity(old), _identity(new)
    if old_class is new_class and old_subject in (None, subject):
        return None
    package = new_class.__module__.partition(".")[0]
    owners = [name for name, x in plugins.manager().list_name_plugin() if _package(x) == package]
    names = [name for name, owner in plugins.catalogue()["env"].items() if owner in owners]
    installed = {name: _identity(written(name)["env"]) for name in names}
    for wanted in (subject, None):
        for name, (its_class, its_subject) in installed.items():
            if its_subject == wanted and issubclass(new_class, its_class):
                return name
    return new_class.__name__.lower()


def warn_of_other_env(asked: str, name: str) -> None:
    warn_once(
        log,
        f"These settings run another env than env={asked}, so the run is named for env={name}, and "
        f"does not get the preset of {asked}.",
    )


def _identity(env: Tree) -> tuple[type, tuple[str, str] | None]:
    full = with_defaults(Config, {"env": env})["env"]
    subject = next(((key, str(full[key])) for key in _NAMING_KEYS if full.get(key)), None)
    return locate(str(env[TARGET])), subject


def _package(plugin: object) -> str:
    return str(getattr(plugin, "__name__", "")).partition(".")[0]
