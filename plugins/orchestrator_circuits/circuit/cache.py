"""Arrays that are slow to compute, stored under a digest of everything that they depend on."""

import hashlib
import io
import logging
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from orchestrator.toolkit.support import cache_root, write_atomically
from orchestrator_circuits.circuit.circuit import LIBRARY

FORMAT = 1
SHIPPED = LIBRARY / "precomputed"

Arrays = dict[str, NDArray[Any]]
_log = logging.getLogger(__name__)


def cache_dir() -> Path:
    return cache_root() / "circuits"


def _name(kind: str, recipe: object) -> str:
    return f"{kind}-{hashlib.sha256(repr((FORMAT, recipe)).encode()).hexdigest()[:20]}.npz"


def stored(kind: str, recipe: object) -> Arrays | None:
    """What `cached` would give without computing, if anything."""
    name = _name(kind, recipe)
    return _read(SHIPPED / name) or _read(cache_dir() / name)


def cached(kind: str, recipe: object, compute: Callable[[], Arrays]) -> Arrays:
    """The shipped or cached arrays for `repr(recipe)`. Of parallel jobs, only one computes."""
    if arrays := stored(kind, recipe):
        return arrays
    path = cache_dir() / _name(kind, recipe)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        except OSError as error:
            _warn(error)
            return compute()
        if arrays := _read(path):
            return arrays
        arrays = compute()
        try:
            _write(path, arrays)
        except OSError as error:
            _warn(error)
        return arrays


def _warn(error: OSError) -> None:
    _log.warning("Cannot write the cache (%s). Set ORCHESTRATOR_CACHE to another folder.", error)


def _read(path: Path) -> Arrays | None:
    """None for a missing, damaged or foreign file, which is then computed again."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        return arrays if arrays.pop("format") == FORMAT else None
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        return None


def _write(path: Path, arrays: Arrays) -> None:
    np.savez_compressed(content := io.BytesIO(), allow_pickle=False, format=FORMAT, **arrays)
    write_atomically(path, content.getvalue())
