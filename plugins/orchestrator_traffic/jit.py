"""How the native simulators are compiled."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from orchestrator.toolkit.support import guard_numba_cache
from orchestrator_traffic.cache import cache_folder

guard_numba_cache()

# No "reassoc": a copy's result must not depend on where it sits in a vectorised loop.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"nsz", "nnan", "arcp"}}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """For a function that kernels call."""
    return cast(_Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def kernel(function: _Function) -> _Function:
    """For a function that Python calls. It is compiled once, and kept in the user's cache."""
    # numba notices a change to the kernel's own file, but not to the files that it calls into.
    folder = cache_folder() / f"numba-{_checksum(Path(inspect.getfile(function)).parent):08x}"
    settings: Any = numba.config
    before, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        settings.CACHE_DIR = before


@functools.cache
def _checksum(package: Path) -> int:
    """Of a kernel's own package and of this one, whose functions and constants it holds."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(package.glob("*.py"))]
    return zlib.crc32(b"".join(path.read_bytes() for path in files))
