"""What MLflow has no call for, done in SQL where the store is a database and not a server."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy
from filelock import FileLock

from orchestrator.tracking import names
from orchestrator.tracking.location import database_file

log = logging.getLogger(__name__)
_PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


class Listed(NamedTuple):
    """A run of the store."""

    folder: str | None
    is_deleted: bool


class Database:
    def __init__(self, uri: str) -> None:
        waiting = {"timeout": 30} if database_file(uri) else {}
        self._engine = sqlalchemy.create_engine(
            uri, poolclass=sqlalchemy.NullPool, connect_args=waiting
        )

    @contextlib.contextmanager
    def _session(self) -> Iterator[Any]:
        with self._engine.begin() as connection:
            yield lambda text, **values: connection.execute(sqlalchemy.text(text), values)

    def is_empty(self) -> bool:
        return not sqlalchemy.inspect(self._engine).has_table("runs")

    def runs(self) -> dict[str, Listed]:
        with self._session() as execute:
            rows = execute(
                "SELECT runs.run_uuid, tags.value, runs.lifecycle_stage FROM runs LEFT JOIN tags"
                " ON tags.run_uuid = runs.run_uuid AND tags.key = :key",
                key=names.FOLDER,
            )
            return {run_id: Listed(folder, stage == "deleted") for run_id, folder, stage in rows}

    def forget_test(self, run_id: str) -> None:
        with self._session() as execute:
            for table in ("metrics", "latest_metrics"):
                for prefix in names.OF_THE_TEST:
                    where = f"run_uuid = :run AND {table}.key LIKE :keys"
                    execute(f"DELETE FROM {table} WHERE {where}", run=run_id, keys=f"{prefix}%")

    def place_run(self, run_id: str, uri: str) -> None:
        """Set where a run's artifacts go. MLflow's default is shared by several output folders."""
        with self._session() as execute:
            execute("UPDATE runs SET artifact_uri = :uri WHERE run_uuid = :id", uri=uri, id=run_id)

    def place_model(self, model_id: str, uri: str) -> None:
        with self._session() as execute:
            change = "UPDATE logged_models SET artifact_location = :uri WHERE model_id = :id"
            execute(change, uri=uri, id=model_id)

    def follow_move(self, root: str) -> None:
        """Rewrite the absolute paths in an SQLite store after its output folder has moved."""
        with self._session() as execute:
            stored = execute("SELECT DISTINCT artifact_location FROM experiments").scalars().all()
            for old in (x for x in stored if x and x != root and x.endswith("/artifacts")):
                for table, columns in _PATH_COLUMNS.items():
                    for column in columns:
                        execute(
                            f"UPDATE {table} SET {column} = :root || substr({column}, :size + 1)"
                            f" WHERE substr({column} || '/', 1, :size + 1) = :old || '/'",
                            root=root,
                            old=old,
                            size=len(old),
                        )


def set_aside_if_damaged(path: Path, thoroughly: bool) -> None:
    """Rename a damaged database, so that a new one is built from the run folders."""
    if path.exists() and _is_damaged(path, thoroughly):
        with FileLock(path.with_name(f".{path.name}.lock")):
            if path.exists() and _is_damaged(path, thoroughly):
                aside = path.with_name(f"{path.name}.damaged-{time.strftime('%m%d-%H%M%S')}")
                for suffix in ("-journal", "-wal", "-shm", ""):
                    with contextlib.suppress(FileNotFoundError):
                        Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
                log.warning("%s was damaged, and is now %s. It is built anew.", path, aside.name)


def _is_damaged(path: Path, thoroughly: bool) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.execute("SELECT count(*) FROM runs").fetchall()
            return thoroughly and connection.execute("PRAGMA quick_check").fetchone() != ("ok",)
    except sqlite3.DatabaseError as error:  # One that is only busy or read-only is not damaged.
        return error.sqlite_errorname.startswith(
            ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
        )
