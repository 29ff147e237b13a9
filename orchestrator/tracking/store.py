"""Copies run folders into MLflow and back. Any step may be cut short and done again."""

import contextlib
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from orchestrator.runs.folder import Run, mlflow_ids, phase, shown_name
from orchestrator.runs.journal import FILE, SYSTEM_FILE, read_points
from orchestrator.support.errors import UserError
from orchestrator.support.typed import Tree
from orchestrator.tracking import location, names
from orchestrator.tracking.artifacts import files_of, send_files
from orchestrator.tracking.database import Database, Listed, set_aside_if_damaged
from orchestrator.tracking.labels import digest, push_labels
from orchestrator.tracking.library import (
    MlflowClient,
    MlflowException,
    batches,
    close_connections,
    entities,
    get_artifact_repository,
)
from orchestrator.tracking.outcome import Outcome
from orchestrator.tracking.receipt import CONTENTS, Receipt

STATUS = {"finished": "FINISHED", "pruned": "FINISHED", "failed": "FAILED"}
STATUS |= {"stopped": "KILLED", "killed": "KILLED", "running": "RUNNING", "created": "SCHEDULED"}
_SENT_BYTES = {FILE: "sent_bytes", SYSTEM_FILE: "sent_system_bytes"}


class Store:
    def __init__(self, output_dir: Path) -> None:
        uri, self._output_dir = location.tracking_uri(output_dir), output_dir
        self._root, path = location.artifact_root(output_dir), location.database_file(uri)
        is_local = location.store_name() == location.LOCAL
        if path and is_local:
            set_aside_if_damaged(path, thoroughly=False)
        self.is_new = bool(path and _create_database(path))
        if self.is_new:
            close_connections(uri)
        self._client = MlflowClient(uri, registry_uri=uri)
        self._database = Database(uri) if location.is_database(uri) else None
        if self._database and is_local:
            self._database.follow_move(self._root.as_uri())
        self._opened: dict[Path, str] = {}

    def experiment(self, name: str) -> str:
        """Find or create the experiment, and give its id. A deleted one is renamed first."""
        client = self._client
        with FileLock(self._output_dir / ".experiments.lock"):
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)  # Only then can it be renamed.
                try:
                    deleted = f"{name} (deleted, {found.experiment_id})"
                    client.rename_experiment(found.experiment_id, deleted)
                finally:
                    client.delete_experiment(found.experiment_id)
            elif found:
                return str(found.experiment_id)
            # The tag opens the UI on the table of runs and not on its pages for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            place = self._root.as_uri() if self._database else None
            try:
                return str(client.create_experiment(name, place, tags))
            except MlflowException:  # Another machine has just created it.
                if (found := client.get_experiment_by_name(name)) is None:
                    raise
                return str(found.experiment_id)

    def _get(self, run_id: str | None) -> Any:
        try:
            return self._client.get_run(run_id) if run_id else None
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            return None

    def _search(self, experiment: str, uid: str) -> list[Any]:
        """The MLflow runs with this uid, the original before any copies."""
        if (found := self._client.get_experiment_by_name(experiment)) is None:
            return []
        query = f"tags.`{names.UID}` = '{re.sub(r'[^0-9a-f]', '', uid)}'"
        runs = self._client.search_runs([found.experiment_id], query, entities.ViewType.ALL)
        return sorted(runs, key=lambda x: names.COPY_OF in x.data.tags)

    def _own(self, run: Run, result: Tree, receipt: Receipt) -> tuple[Any, bool]:
        """This folder's MLflow run, if it has one, and whether the folder is a copy."""
        known = self._get(receipt.get("run_id"))
        if known and receipt.get("path") == str(run.folder):
            return known, False
        candidates = [known] if known else self._search(result["experiment"], result["uid"])
        for found in candidates:
            homes = [run.output_dir / _kind(run) / found.data.tags.get(names.FOLDER, run.name)]
            # Only a configured store is shared by two output folders.
            if known and location.configured_uri() and "path" in receipt:
                homes.append(Path(receipt["path"]))
            others = [home for home in homes if home.resolve() != run.folder.resolve()]
            if not any(_holds(home, result["uid"]) for home in others):
                return self._get(found.info.run_id), False
        return None, bool(candidates)

    def deleted(self) -> dict[str, Listed]:
        """Our runs that have been deleted on a server, by their ids."""
        view = entities.ViewType
        experiments = [x.experiment_id for x in self._client.search_experiments(view.ALL, 50_000)]
        found = self._client.search_runs(
            experiments, f"tags.`{names.UID}` != ''", view.DELETED_ONLY, 50_000
        )
        return {x.info.run_id: Listed(x.data.tags.get(names.FOLDER), True) for x in found}

    def push(self, run: Run, takes_over: bool = True) -> None:
        """Send whatever the folder has that MLflow lacks."""
        with run.tracking_lock():
            result, receipt = run.look(), Receipt(run, takes_over)
            try:
                self._push(run, result, receipt)
            except MlflowException:
                self._opened.pop(run.folder, None)  # The user may have deleted it meanwhile.
                raise
            finally:
                receipt.save()

    def _push(self, run: Run, result: Tree, receipt: Receipt) -> None:
        is_over = result["status"] not in ("created", "running")
        if not receipt.get("run_id") or self._opened.get(run.folder) != phase(result):
            self._open(run, result, receipt)
            self._opened[run.folder] = phase(result)
            receipt.save()
        if is_over and not receipt.is_guest:
            before = run.result()
            if any(before.get(key) != value for key, value in mlflow_ids(receipt).items()):
                run.update()
        if not receipt.get("deleted"):
            self._push_parent(result, receipt)
            self._push_metrics(run, receipt)
            self._push_files(run, receipt, result["status"] == "running")
            if receipt.get("phase") != phase(result):
                self._push_status(result, receipt["run_id"])
            if result.get("deleted"):  # from a store that was lost
                self._client.delete_run(receipt["run_id"])
                receipt["deleted"] = True
        receipt.update(phase=phase(result), contents=CONTENTS)

    def _open(self, run: Run, result: Tree, receipt: Receipt) -> None:
        """Find or make the MLflow run, and bring all but its curves and files up to date."""
        found, is_copy = self._own(run, result, receipt)
        was_there, found = bool(found), found or self._create(run, result, is_copy)
        if receipt.get("run_id") != found.info.run_id:
            receipt.clear()
        is_deleted = found.info.lifecycle_stage == "deleted"
        receipt.update(run_id=found.info.run_id, path=str(run.folder), deleted=is_deleted)
        if result.get("deleted") and not is_deleted and (was_there or is_copy):
            result["deleted"] = False
            run.update(deleted=False)
        if is_deleted:
            return
        push_labels(self._client, found, run, result, receipt)
        if receipt.get("phase") != phase(result) or receipt.get("contents") != CONTENTS:
            outcome = Outcome(self._client, self._database, run, self._get(found.info.run_id))
            receipt["models"] = outcome.push(result)

    def _create(self, run: Run, result: Tree, is_copy: bool) -> Any:
        facts = result.get("provenance", {})
        tags = {names.UID: result["uid"], names.FOLDER: run.name, **facts}
        if "git.commit" in facts:
            tags["mlflow.source.git.commit"] = facts["git.commit"]
        if is_copy:
            tags[names.COPY_OF] = str(result["run_id"])
        experiment, started = self.experiment(result["experiment"]), int(result["started"] * 1000)
        name = run.name if is_copy else shown_name(run, result)
        found = self._client.create_run(experiment, started, tags, name)
        if self._database and not found.info.artifact_uri.startswith(f"{self._root.as_uri()}/"):
            place = self._root / found.info.run_id / "artifacts"
            self._database.place_run(found.info.run_id, place.as_uri())
        return found

    def _push_parent(self, result: Tree, receipt: Receipt) -> None:
        waiting = result.get("parent") and not receipt.get("has_parent")
        for parent in self._search(result["experiment"], result["parent"])[:1] if waiting else ():
            self._client.set_tag(receipt["run_id"], "mlflow.parentRunId", parent.info.run_id)
            receipt["has_parent"] = True

    def _push_metrics(self, run: Run, receipt: Receipt) -> None:
        for file, sent in _SENT_BYTES.items():
            points, end = read_points(run.folder, receipt.get(sent, 0), name=file)
            # MLflow drops a point that equals one it has, time included, so resending does no harm.
            metrics = [
                entities.Metric(names.as_key(key), value, int(point["time"] * 1000), point["step"])
                for point in points
                for key, value in point["metrics"].items()
                # Test scores are sent from the result instead.
                if not key.startswith(names.OF_THE_TEST)
            ]
            for batch in batches(metrics, 1000):
                self._client.log_batch(receipt["run_id"], metrics=batch)
            receipt[sent] = end

    def _push_files(self, run: Run, receipt: Receipt, running: bool) -> None:
        sent, present = receipt.setdefault("files", {}), files_of(run)
        # The log and the journal grow all the time, so they go with each checkpoint.
        if present != sent and not (running and present["result.json"] == sent.get("result.json")):
            repository = self._artifacts(self._get(receipt["run_id"]).info.artifact_uri)
            send_files(run, repository, sent, present)

    def _artifacts(self, uri: str) -> Any:
        return get_artifact_repository(uri, self._client.tracking_uri)

    def _push_status(self, result: Tree, run_id: str) -> None:
        self._client.set_tag(run_id, names.STATUS, status := result["status"])
        if status in ("running", "created"):
            self._client.update_run(run_id, STATUS[status])
        else:
            ended = result.get("ended") or result["started"] + result["seconds"]
            self._client.set_terminated(run_id, STATUS[status], int(1000 * min(ended, time.time())))

    def remove(self, run: Run) -> None:
        """Delete its MLflow run, with its files. A model that is registered stays."""
        with run.tracking_lock():
            found, _ = self._own(run, run.result(), Receipt(run, takes_over=False))
        if found is None:
            return
        outcome = Outcome(self._client, self._database, run, found)
        for model in list(outcome.models()):
            if not outcome.is_registered(model.model_id):
                self._artifacts(model.artifact_location).delete_artifacts()
                self._client.delete_logged_model(model.model_id)
        self._artifacts(found.info.artifact_uri).delete_artifacts()
        if found.info.lifecycle_stage != "deleted":
            # A resumed sweep may train the job again, under the same uid.
            self._client.delete_tag(found.info.run_id, names.UID)
            self._client.delete_run(found.info.run_id)

    def pull(self, run: Run, experiment: str, uid: str) -> bool:
        """Make the folder what MLflow has of the run. Returns whether it has any of it."""
        if not (found := self._search(experiment, uid)):
            return False
        run.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".new-", dir=run.folder.parent) as scratch:
            (draft := Path(scratch, "run")).mkdir()
            self._client.download_artifacts(found[0].info.run_id, "", str(draft))
            if not (draft / "result.json").exists():
                return False
            fetched = Run(draft, run.output_dir)
            state = {"store": location.store_name(), "run_id": found[0].info.run_id}
            state["description"] = digest(found[0].data.tags.get(names.DESCRIPTION, ""))
            # No phase is recorded, so the next push checks the whole run and sets its parent.
            fetched.set_tracking(state | {"path": str(run.folder), "files": files_of(fetched)})
            if run.folder.exists():
                run.folder.rename(Path(scratch, "old"))
            draft.rename(run.folder)
        return True


def _create_database(path: Path) -> bool:
    """Create the database if it is missing, and return whether this call did.

    It is built elsewhere and then moved, so that no process opens a half-built one.
    """
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return False
        draft = path.with_name(f".{path.name}.new")
        shutil.rmtree(draft, ignore_errors=True)
        # MLflow remembers each address that it has opened, and would not fill that one again.
        own = draft / str(time.time_ns()) / path.name
        own.parent.mkdir(parents=True)
        MlflowClient(location.sqlite_uri(own)).search_experiments()
        own.rename(path)
        shutil.rmtree(draft)
    return True


def _kind(run: Run) -> str:
    return "sweeps" if (run.folder / "sweep.json").exists() else "runs"


def _holds(folder: Path, uid: str) -> bool:
    with contextlib.suppress(UserError):
        return bool(Run(folder, folder).result().get("uid") == uid)
    return False
