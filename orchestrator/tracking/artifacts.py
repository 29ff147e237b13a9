"""A run's files, which MLflow holds as artifacts."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from orchestrator.runs.checkpoints import TRAINER
from orchestrator.runs.folder import Run
from orchestrator.tracking.location import is_database, tracking_uri

Files = dict[str, list[int]]
"""The size and modification time of each file, by its path in the run's folder."""


def files_of(run: Run) -> Files:
    return dict(_files(run))


def send_files(run: Run, repository: Any, sent: Files, present: Files) -> None:
    """Upload new and changed files, delete those that are gone, and record both in `sent`."""
    # Upload manifests and the result last, so that a reader never sees them before their files.
    for name in sorted(present, key=lambda n: (n == "result.json", n.endswith("manifest.json"))):
        if sent.get(name) != present[name]:
            with contextlib.suppress(FileNotFoundError):  # a checkpoint that was just thinned out
                repository.log_artifact(str(run.folder / name), name.rpartition("/")[0] or None)
                sent[name] = present[name]
    gone = sent.keys() - present.keys()
    for outermost in {_outermost_lost(run.folder, name) for name in gone} - {None}:
        repository.delete_artifacts(outermost)
    for name in gone:
        del sent[name]


def _outermost_lost(folder: Path, name: str) -> str | None:
    """The outermost part of this path that no longer exists.

    None if the path leads out of the run, as one in a run from elsewhere might.
    """
    if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
        return None
    return next((str(x) for x in (*path.parents[::-1], path) if not (folder / x).exists()), None)


def _files(run: Run) -> Iterator[tuple[str, list[int]]]:
    # Beside a database, a second copy of each replay buffer would only fill the disk.
    left_out = TRAINER if is_database(tracking_uri(run.output_dir)) else None
    for root, folders, names in os.walk(run.folder):
        folders[:] = [name for name in folders if name[0] != "." and name != left_out]
        for path in (Path(root, n) for n in names if n[0] != "." and n != "tracking.json"):
            if path.is_symlink():  # in a run from elsewhere it could lead to any file
                continue
            try:
                stat = path.stat()
            except FileNotFoundError:
                continue
            yield path.relative_to(run.folder).as_posix(), [stat.st_size, stat.st_mtime_ns]
