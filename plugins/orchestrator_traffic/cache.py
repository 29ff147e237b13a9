"""Where compiled code and built networks are kept between runs."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """A folder that can be written: the user's cache, or else one that lasts for this process."""
    root = os.environ.get("ORCHESTRATOR_CACHE") or platformdirs.user_cache_dir("orchestrator")
    folder = Path(root).expanduser().absolute() / "traffic"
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
