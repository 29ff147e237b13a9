"""Checksums of the user's code, by which a resume notices that it was edited."""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from orchestrator.roles.task import Task
from orchestrator.support.installed import own_packages
from orchestrator.support.typed import TARGET

Checksums = Mapping[str, str]
"""The checksum of each module's file, by the module's name."""
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_AS_LOADED = "orchestrator_checksum"


def loaded_code(task: Task) -> Checksums:
    """Checksums of the packages that the task names, and of other loaded modules not installed."""
    named = [type(task).__module__, *(name.partition(":")[0] for name in task.code_names())]
    for wrapper in task.wrappers.custom:
        target = str(wrapper.get(TARGET, ""))
        named.append(target.rpartition(":" if ":" in target else ".")[0])
    for name in named:  # with `env.workers`, nothing else may have imported it here
        with contextlib.suppress(Exception):  # making the env says what is wrong with it
            importlib.import_module(name)
    packages = {name.partition(".")[0] for name in named}
    # Our own releases keep stored runs working, and the calling script is not the env's code.
    left_out, checksums = {"__main__", "__mp_main__", *own_packages()}, {}
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        try:  # A plain getattr would finish the import of a lazily imported module.
            spec = object.__getattribute__(module, "__spec__")
        except AttributeError:
            continue
        if package in left_out or not getattr(spec, "has_location", False):
            continue
        if (package in packages or not _is_installed(spec.origin)) and (found := _checksum(name)):
            checksums[name] = found
    return checksums


def edited(checksums: Checksums) -> list[str]:
    """The modules whose code differs from these checksums."""
    return sorted(name for name, old in checksums.items() if _checksum(name) not in (old, None))


def _checksum(name: str) -> str | None:
    """A module's checksum. It is fixed once taken, as editing a loaded module changes nothing."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            if _AS_LOADED not in vars(spec):  # A loaded module's spec keeps the mark.
                content = Path(spec.origin).read_bytes()
                setattr(spec, _AS_LOADED, hashlib.sha256(content).hexdigest()[:16])
            return str(getattr(spec, _AS_LOADED))
    return None


@functools.cache
def _is_installed(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(file.split(os.sep))  # noqa: PTH206
