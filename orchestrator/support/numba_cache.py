"""Makes numba compile again, and not fail, when its cache is damaged or cannot be written.

numba trusts its files. A cut one raises an error from inside whatever env was running, and an
altered one is run as machine code. So each file gets a checksum at its end, where numba's own
reader does not look. numba has no public way to ask for this.
"""

import contextlib
import hashlib
import io
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_MODULE = "numba.core.caching"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def guard_numba_cache() -> None:
    """Protect the cache of each function decorated from now on, without importing numba."""
    if _AtImport not in sys.meta_path:
        sys.meta_path.insert(0, _AtImport)
        if _MODULE in sys.modules:
            _guard(sys.modules[_MODULE])


class _AtImport(SourceFileLoader):
    """An import hook that patches numba when it loads, since importing it here would be slow."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _guard(module)


def _guard(caching: Any) -> None:
    class CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
        @contextlib.contextmanager
        def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
            yield (content := io.BytesIO())
            with super()._open_for_write(path) as file:
                file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

        def _load_index(self) -> Any:
            return super()._load_index() if _is_intact(self._index_path) else {}

        def _load_data(self, name: str) -> Any:
            return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    class ReadOnlyFolder(caching.InTreeCacheLocator):  # type: ignore[misc]
        """The last resort. With no folder to write to, numba would refuse the function."""

        def ensure_cache_path(self) -> None:
            pass

    caching.IndexDataCacheFile = CheckedFiles
    caching.CacheImpl._locator_classes.append(ReadOnlyFolder)
    caching.Cache._guard_against_spurious_io_errors = lambda _: contextlib.suppress(OSError)


def _is_intact(path: str) -> bool:
    with contextlib.suppress(OSError):
        content = Path(path).read_bytes()
        return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]
    return False
