"""Copies run folders into MLflow and back. Any step may be cut short and done again."""

import logging
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from filelock import FileLock

from orchestrator.config.stored import read_tree
from orchestrator.runs.checkpoints import TRAINER
from orchestrator.runs.folder import Run, phase
from orchestrator.runs.journal import read_points
from orchestrator.support.typed import as_text, leaves
from orchestrator.tracking.location import (
    QUIET,
    configured_uri,
    database_file,
    sqlite_uri,
    store_name,
    tracking_uri,
)

# MLflow reads these on import. The mirror does the retrying, so that it can log an outage.
os.environ.update(QUIET, MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

logging.getLogger("mlflow").setLevel(logging.ERROR)
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
T = TypeVar("T")
UID = "orchestrator.uid"
LONGEST_VALUE = 6000
STATUS = {"finished": "FINISHED", "pruned": "FINISHED", "failed": "FAILED"}
STATUS |= {"stopped": "KILLED", "killed": "KILLED", "running": "RUNNING", "created": "SCHEDULED"}


class Store:
    def __init__(self, output_dir: Path) -> None:
        uri = tracking_uri(output_dir)
        self._database = database_file(uri)
        if self._database:
            _create_database(self._database)
        self._client = MlflowClient(uri)
        self._opened: dict[Path, str] = {}

    def experiment(self, name: str) -> str:
        if (found := self._client.get_experiment_by_name(name)) is None:
            location = _artifact_root(self._database) if self._database else None
            # The tag opens the UI on the table of runs and not on its pages for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return str(self._client.create_experiment(name, location, tags))
            except MlflowException:  # Another job has just created it.
                if (found := self._client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage == "deleted":
            self._client.restore_experiment(found.experiment_id)
        if self._database and configured_uri() is None:
            _follow_move(self._database, found.artifact_location)
        return str(found.experiment_id)

    def _find(self, experiment: str, uid: str) -> Any:
        query = f"tags.`{UID}` = '{re.sub(r'[^0-9a-f]', '', uid)}'"
        found = self._client.search_runs([self.experiment(experiment)], query, ViewType.ALL)
        return found[0] if found else None

    def push(self, run: Run) -> None:
        """Send whatever the folder has that MLflow lacks."""
        with FileLock(run.folder / ".tracking.lock"):
            result, before = run.look(), run.tracking()
            is_over = result["status"] not in ("created", "running")
            state = dict(before) if before.get("store") == store_name() else {}
            try:
                if not state.get("run_id") or self._opened.get(run.folder) != phase(result):
                    state = self._open(run, result, state)
                    self._opened[run.folder] = phase(result)
                    run.set_tracking(state)
                if is_over and result["run_id"] != state["run_id"]:
                    run.update()
                self._push_parent(result, state)
                self._push_metrics(run, state)
                self._push_files(run, state, result["status"] == "running")
                if state.get("phase") != phase(result):
                    self._push_status(result["status"], state["run_id"])
                    state["phase"] = phase(result)
            finally:
                if state and state != before:
                    run.set_tracking(state)

    def _open(self, run: Run, result: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        """Find or make the MLflow run, and bring its settings up to date."""
        found = self._find(result["experiment"], result["uid"])
        if found is None:
            facts = result.get("provenance", {})
            tags = {UID: result["uid"], "orchestrator.folder": run.name, **facts}
            if "git.commit" in facts:
                tags["mlflow.source.git.commit"] = facts["git.commit"]
            experiment, started = self.experiment(result["experiment"]), result["started"]
            title = result.get("title", run.name)[:250]
            found = self._client.create_run(experiment, int(started * 1000), tags, title)
        elif found.info.lifecycle_stage == "deleted":
            self._client.restore_run(found.info.run_id)
        if state.get("run_id") != found.info.run_id:
            state = {"store": store_name(), "run_id": found.info.run_id, "sent_bytes": 0}
        known, wanted = found.data.params, dict(_parameters(run))
        for batch in _batches([Param(k, v) for k, v in wanted.items() if k not in known], 100):
            self._client.log_batch(found.info.run_id, params=batch)
        # MLflow never changes a parameter, but `resume` may change train.steps.
        changed = [RunTag(f"resumed.{k}", v) for k, v in wanted.items() if known.get(k, v) != v]
        self._client.log_batch(found.info.run_id, tags=changed)
        return state

    def _push_parent(self, result: dict[str, Any], state: dict[str, Any]) -> None:
        waiting = result.get("parent") and not state.get("has_parent")
        if waiting and (parent := self._find(result["experiment"], result["parent"])):
            self._client.set_tag(state["run_id"], "mlflow.parentRunId", parent.info.run_id)
            state["has_parent"] = True

    def _push_metrics(self, run: Run, state: dict[str, Any]) -> None:
        points, end = read_points(run.folder, state["sent_bytes"])
        # MLflow drops a point that equals one it has, time included, so resending does no harm.
        metrics = [
            Metric(_key(key), value, int(point["time"] * 1000), point["step"])
            for point in points
            for key, value in point["metrics"].items()
        ]
        for batch in _batches(metrics, 1000):
            self._client.log_batch(state["run_id"], metrics=batch)
        state["sent_bytes"] = end

    def _push_files(self, run: Run, state: dict[str, Any], running: bool) -> None:
        sent = state["files"] = dict(state.get("files", {}))
        present = dict(self._files(run))
        if running and present.get("result.json") == sent.get("result.json"):
            return  # the log and the journal grow all the time; they go with each checkpoint
        # Upload manifests and the result last, so that a reader never sees them before their files.
        for name in sorted(
            present, key=lambda n: (n == "result.json", n.endswith("manifest.json"))
        ):
            if sent.get(name) != present[name]:
                parent = str(PurePosixPath(name).parent)
                try:
                    path, within = str(run.folder / name), None if parent == "." else parent
                    self._client.log_artifact(state["run_id"], path, within)
                except FileNotFoundError:  # a checkpoint that was thinned out meanwhile
                    continue
                sent[name] = present[name]
        gone = {name for name in sent if name not in present and name.startswith("checkpoints/")}
        for folder in {"/".join(name.split("/")[:2]) for name in gone}:
            if not (run.folder / folder).exists():
                uri = self._client.get_run(state["run_id"]).info.artifact_uri
                get_artifact_repository(uri, self._client.tracking_uri).delete_artifacts(folder)
        for name in gone:
            del sent[name]

    def _files(self, run: Run) -> Iterator[tuple[str, list[int]]]:
        for root, folders, names in os.walk(run.folder):
            # Beside a local store, a second copy of each replay buffer would only fill the disk.
            folders[:] = [
                f for f in folders if f[0] != "." and not (self._database and f == TRAINER)
            ]
            for path in (Path(root, n) for n in names if n[0] != "." and n != "tracking.json"):
                if path.is_symlink():  # in a run from elsewhere it could lead to any file
                    continue
                try:
                    stat = path.stat()
                except FileNotFoundError:
                    continue
                yield path.relative_to(run.folder).as_posix(), [stat.st_size, stat.st_mtime_ns]

    def _push_status(self, status: str, run_id: str) -> None:
        self._client.set_tag(run_id, "orchestrator.status", status)
        if status in ("running", "created"):
            self._client.update_run(run_id, STATUS[status])
        else:
            self._client.set_terminated(run_id, STATUS[status])

    def pull(self, run: Run, experiment: str, uid: str) -> bool:
        """Make the folder what MLflow has of the run. Returns whether it has any of it."""
        found = self._find(experiment, uid)
        if found is None:
            return False
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".new-", dir=run.folder.parent) as scratch:
            (draft := Path(scratch, "run")).mkdir()
            self._client.download_artifacts(found.info.run_id, "", str(draft))
            if not (draft / "result.json").exists():
                return False
            fetched = Run(draft, run.output_dir)
            state = {"store": store_name(), "run_id": found.info.run_id, "sent_bytes": 0}
            # No phase is recorded, so the next push checks the whole run and sets its parent.
            fetched.set_tracking(state | {"files": dict(self._files(fetched))})
            if run.folder.exists():
                run.folder.rename(Path(scratch, "old"))
            draft.rename(run.folder)
        return True


def _create_database(path: Path) -> None:
    """One process builds it beside its place, so none ever opens half of one."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            draft = path.with_name(f".{path.name}.new")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            MlflowClient(sqlite_uri(draft / path.name)).search_experiments()
            (draft / path.name).rename(path)
            shutil.rmtree(draft)


def _artifact_root(database: Path) -> str:
    return (database.parent / "artifacts").as_uri()


def _follow_move(database: Path, stored: str) -> None:
    """MLflow keeps absolute paths and has no call to change them, but output folders get moved."""
    actual = _artifact_root(database)
    if stored != actual and stored.endswith("/artifacts"):
        with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table}"
                    f" SET {column} = :actual || substr({column}, length(:stored) + 1)"
                    f" WHERE substr({column}, 1, length(:stored)) = :stored",
                    {"actual": actual, "stored": stored},
                )


def _parameters(run: Run) -> Iterator[tuple[str, str]]:
    if (run.folder / "config.yaml").exists():
        for key, value in leaves(read_tree(run.folder / "config.yaml")):
            yield _key(key.removeprefix("choices.")), as_text(value)[:LONGEST_VALUE]


def _key(name: str) -> str:
    """MLflow takes few characters in a key, and none that reads as a path out of its folder."""
    parts = re.sub(r"[^\w\-. /]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
