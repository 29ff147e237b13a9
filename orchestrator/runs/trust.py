"""Limits what a run from elsewhere may import or read, since a config can name any code."""

import contextlib
import dataclasses
import hmac
import re
import secrets
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from orchestrator.config.stored import COMPONENTS
from orchestrator.roles import algorithms
from orchestrator.roles.algorithms import NESTED_IMAGE_ENCODER, Algorithm
from orchestrator.runs.folder import Run
from orchestrator.support import installed
from orchestrator.support.errors import UserError
from orchestrator.support.names import current_name, locate
from orchestrator.support.typed import TARGET, Tree, setting_types

ALLOW = "allow_code"
_FOR_TRAINING = ("algo", "backend", "groups")
"""Their keys name encoders, subclasses and callbacks, none of which is imported to score a run."""


def seal(config_text: bytes) -> str | None:
    """A mark on a config that only this user can make. None if there is nowhere to keep a key."""
    path = platformdirs.user_state_path("orchestrator") / "key"
    if not path.exists():
        with contextlib.suppress(OSError):
            _make_key(path)
    try:
        return hmac.new(path.read_bytes(), config_text, "sha256").hexdigest()
    except OSError:
        return None


def _make_key(path: Path) -> None:
    """Create the user's key. If several jobs do so at once, the first one's key is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".key-{secrets.token_hex(8)}")
    try:
        draft.touch(0o600)
        draft.write_bytes(secrets.token_bytes(32))
        path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)


def adopt_run(run: Run) -> None:
    """Mark a run that another machine made on this user's order as the user's own."""
    run.update(seal=seal((run.folder / "config.yaml").read_bytes()))


def is_own(run: Run) -> bool:
    """Whether this user's own command wrote the run's config, as it now is."""
    with contextlib.suppress(OSError):
        ours = seal((run.folder / "config.yaml").read_bytes())
        return ours is not None and run.result().get("seal") == ours
    return False


def check_tree(run: Run, tree: Tree) -> None:
    """Refuse a foreign run that has links or interpolations, or names code outside the plugins."""
    for link in (path for path in run.folder.rglob("*") if path.is_symlink()):
        raise _refusal(run, f"holds the link {link.relative_to(run.folder)}")
    for interpolation in re.findall(r"\$\{[^}]*\}?", repr(tree)):
        raise _refusal(run, f"would read {interpolation[:80]}")
    for key, value in tree.items():
        is_component = key in COMPONENTS and isinstance(value, dict)
        if is_component and TARGET in value:
            target = str(value[TARGET])
            if not dataclasses.is_dataclass(_class_in_a_plugin(target)):
                raise _refusal(run, f"names the code {target}")
        if key not in _FOR_TRAINING:
            check_names(run, _targets(list(value.values()) if is_component else value))


def check_encoder_name(run: Run, encoder: Mapping[str, Any] | None) -> None:
    """Refuse a foreign run's own encoder, which building its network again would import."""
    for name in set(_targets(encoder)) - {NESTED_IMAGE_ENCODER}:
        raise _refusal(run, f"names the code {name}")


def check_names(run: Run, names: Iterable[str]) -> None:
    """Allow only envs and dataclasses of installed plugins.

    Each name is called with the config's arguments, so a plugin's other code is not safe.
    """
    for name in names:
        found = _class_in_a_plugin(name)
        bases = {base.__name__ for base in found.__mro__} if found else set()
        if not (bases & {"Env", "ParallelEnv"} or dataclasses.is_dataclass(found)):
            raise _refusal(run, f"names the code {name}")


def check_paths(run: Run, settings: object, prefix: str, given: Container[str]) -> None:
    """Refuse paths outside the run's folder, unless they were `given` on the command line."""
    for key in setting_types(type(settings)) if settings else ():
        value = getattr(settings, key)
        for path in value if isinstance(value, list) else [value]:
            is_stored = isinstance(path, Path) and prefix + key not in given
            if is_stored and not path.resolve().is_relative_to(run.folder.resolve()):
                raise _refusal(run, f"its {prefix}{key} is {path}, outside its folder")


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if TARGET in value:
            yield str(value[TARGET])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _targets(item)


def _class_in_a_plugin(name: str) -> type | None:
    homes, name = tuple(f"{home}." for home in installed.packages()), current_name(name)
    if re.fullmatch(r"orchestrator\.\w+", name):
        found = getattr(algorithms, name.partition(".")[2], None)
        return found if isinstance(found, type) and issubclass(found, Algorithm) else None
    if not name.replace(":", ".").startswith(homes) or "__main__" in name:
        return None
    with contextlib.suppress(UserError):
        found = locate(name)
        if isinstance(found, type) and f"{found.__module__}.".startswith(homes):
            return found
    return None


def _refusal(run: Run, what: str) -> UserError:
    return UserError(
        f"'{run.name}' was made elsewhere or edited, and {what}. Such a run may use its own files "
        f"and installed plugins only. If you trust it, add {ALLOW}=true."
    )
