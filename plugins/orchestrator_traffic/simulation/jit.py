"""How the plugin's inner loops are compiled."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from orchestrator.toolkit.support import guard_numba_cache
from orchestrator_traffic.simulation.cache import cache_folder

guard_numba_cache()

# No "reassoc": a copy's result must not depend on where it sits in a vectorised loop.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"nsz", "nnan", "arcp"}}
_SOURCES = ("simulation", "native", "lights/control", "lights/grid")
"""The folders whose functions and constants are compiled into kernels."""
_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """For a function that kernels call."""
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def kernel(function: _Function) -> _Function:
    """For a function that Python calls. It is compiled once, and kept in the user's cache."""
    # numba notices a change to the kernel's own file, but not to the files that it calls into.
    folder = cache_folder() / f"numba-{_checksum():08x}"
    settings: Any = numba.config
    before, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        settings.CACHE_DIR = before


@functools.cache
def _checksum() -> int:
    files = (path for name in _SOURCES for path in (Path(__file__).parents[1] / name).glob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(files)))
