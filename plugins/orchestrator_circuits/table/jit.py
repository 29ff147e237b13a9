"""How the solver is compiled.

Compiled functions allocate nothing, so they do without numba's reference counting, which would
cost more than the arithmetic.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numba

from orchestrator.toolkit.support import guard_numba_cache

guard_numba_cache()

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Not the flags that assume finite numbers: a failed solve is told by its NaNs.
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Decorator(Protocol):
    def __call__(self, function: _Function, /) -> _Function: ...


entry_point: _Decorator = numba.njit(cache=True, nogil=True, **_OPTIONS)
compiled: _Decorator = numba.njit(**_INNER)
inlined: _Decorator = numba.njit(forceinline=True, **_INNER)


def source_checksum() -> int:
    """A checksum of every file here, since compiled code holds their functions and constants."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in files))
