"""Where compiled code and built networks are kept between runs."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from orchestrator.toolkit.support import cache_root


def cache_folder() -> Path:
    """A folder that can be written: the user's cache, or else one that lasts for this process."""
    folder = cache_root() / "traffic"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return _temporary()
    return folder


@functools.cache
def _temporary() -> Path:
    folder = tempfile.mkdtemp(prefix="traffic-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
