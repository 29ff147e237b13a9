"""A new run's own copies of the files that its task reads."""

import copy
import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

from orchestrator.config.stored import INPUTS, config_text
from orchestrator.roles.backend import Config


def first_files(config: Config) -> dict[str, str | bytes]:
    """`config.yaml` and what `Task.keep_files` copies, by their names in the run's folder.

    The copies lie in a folder named after their content, so two runs' configs are equal only if
    their files are too.
    """
    config = replace(config, env=copy.copy(config.env))
    with tempfile.TemporaryDirectory() as scratch:
        marker = Path(scratch).name
        kept = Path(scratch).resolve() / INPUTS / marker
        kept.parent.mkdir()
        config.env.keep_files(kept)
        paths = sorted(path for path in kept.rglob("*") if path.is_file())
        files = {path.relative_to(kept).as_posix(): path.read_bytes() for path in paths}
        text = config_text(config, kept.parents[1])
    digest = hashlib.sha256(repr(files).encode()).hexdigest()[:12]
    copies = {f"{INPUTS}/{digest}/{name}": content for name, content in files.items()}
    return {"config.yaml": text.replace(marker, digest), **copies}
