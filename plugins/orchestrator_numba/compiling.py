"""How the kernels are compiled. They allocate nothing, and so do without reference counting."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numba
import numba.extending

from orchestrator.toolkit.support import guard_numba_cache

guard_numba_cache()

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Leave out the flags that assume finite numbers: the core detects divergence by its NaNs.
    "fastmath": {"contract", "nsz", "reassoc"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SOURCES = zlib.crc32(b"".join(x.read_bytes() for x in sorted(Path(__file__).parent.glob("*.py"))))
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Decorator(Protocol):
    def __call__(self, function: _Function, /) -> _Function: ...


compiled: _Decorator = numba.njit(**_INNER)
inlined: _Decorator = numba.njit(forceinline=True, **_INNER)
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic
"""For a function that gives its own signature and writes its own LLVM code."""


def entry_point(function: _Function) -> _Function:
    """For a kernel that Python calls. It releases the GIL, and is cached on disk."""
    # numba's cache notices no change in the other files that a kernel uses. It is keyed by the
    # function's name, so put a checksum of all our files into that.
    function.__qualname__ += f"_{_SOURCES:x}"
    return cast(_Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
