"""Keeps the store in step with the run folders, which are the record."""

import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.runs.folder import Run, Surveyed, phase, survey
from orchestrator.support.confidential import brief
from orchestrator.tracking import location
from orchestrator.tracking.artifacts import files_of
from orchestrator.tracking.receipt import CONTENTS, Receipt

if TYPE_CHECKING:
    from orchestrator.tracking.database import Listed

log = logging.getLogger(__name__)


def follow(output_dir: Path, thoroughly: bool = True) -> None:
    """Send what the store lacks, and build it anew if it is lost or damaged.

    `thoroughly` also checks every page of the database and every file of each run.
    """
    everything = [*survey(output_dir, "sweeps"), *survey(output_dir)]
    listing = _Listing(output_dir, everything, thoroughly)
    listing.notice_deletions(everything)
    _push([run for run, result in everything if listing.lacks(run, result, thoroughly)])


def notice_deletions(surveyed: Surveyed) -> None:
    """Mark the runs that the user has deleted in MLflow, and those that they have restored."""
    for output_dir in {run.output_dir for run, _ in surveyed}:
        own = [(run, result) for run, result in surveyed if run.output_dir == output_dir]
        _Listing(output_dir, own, thoroughly=False).notice_deletions(own)


def catch_up(surveyed: Surveyed) -> None:
    """Tell MLflow of the runs that ended while it was not listening."""
    _push(
        [
            run
            for run, result in surveyed
            if run.tracking().get("store") == location.store_name()
            and result["status"] != "running"
            and not run.is_mirrored(result)
        ]
    )


def _push(runs: list[Run]) -> None:
    if not runs:
        return
    from orchestrator.tracking.store import Store

    if len(runs) > 1:
        log.info("Sending %s runs to MLflow.", f"{len(runs):,}")
    stores: dict[Path, Store] = {}
    for run in runs:
        try:
            if run.output_dir not in stores:
                stores[run.output_dir] = Store(run.output_dir)
            stores[run.output_dir].push(run, takes_over=False)
        except Exception as error:
            log.warning("MLflow is behind on '%s': %s", run.name, brief(error))
            if location.configured_uri() or not stores:  # The others would fail too, and slowly.
                return


class _Listing:
    """The runs that the store has. Of a server's, only the deleted ones are known."""

    def __init__(self, output_dir: Path, surveyed: Surveyed, thoroughly: bool) -> None:
        self._runs: Mapping[str, Listed] | None = None
        self._output_dir = output_dir
        self._is_whole = location.is_database(uri := location.tracking_uri(output_dir))
        try:
            if self._is_whole:
                self._read_database(uri, thoroughly)
            elif any(run.tracking().get("store") == location.store_name() for run, _ in surveyed):
                from orchestrator.tracking.store import Store

                self._runs = Store(output_dir).deleted()
        except Exception as error:
            log.warning("MLflow cannot be asked which runs were deleted: %s", brief(error))

    def _read_database(self, uri: str, thoroughly: bool) -> None:
        self._runs, path = {}, location.database_file(uri)
        if path and not path.exists():
            return
        from orchestrator.tracking.database import Database, set_aside_if_damaged

        if path and not location.configured_uri():
            set_aside_if_damaged(path, thoroughly)
        if (not path or path.exists()) and not (database := Database(uri)).is_empty():
            self._runs = None  # in case that it cannot be read
            self._runs = database.runs()

    def _is_purged(self, receipt: Receipt) -> bool:
        """Whether `mlflow gc` removed the run. That leaves its folder of artifacts empty."""
        files = location.artifact_root(self._output_dir) / str(receipt.get("run_id"))
        is_missing = self._is_whole and receipt.get("run_id") not in (self._runs or {})
        was_sent = is_missing and bool(receipt.get("files")) and files.is_dir()
        return was_sent and not any(x.is_file() for x in files.rglob("*"))

    def notice_deletions(self, surveyed: Surveyed) -> None:
        for run, result in surveyed if self._runs is not None else ():
            receipt = Receipt(run, takes_over=False)
            listed = (self._runs or {}).get(receipt.get("run_id", ""))
            if listed and listed.folder == run.name:
                is_deleted = listed.is_deleted
            elif self._is_whole:
                is_deleted = result.get("deleted", False) or self._is_purged(receipt)
            else:
                is_deleted = result.get("deleted", False) and receipt.is_guest
            if is_deleted != result.get("deleted", False) and result["status"] != "running":
                result["deleted"] = is_deleted
                with contextlib.suppress(OSError):
                    run.amend(deleted=is_deleted)

    def lacks(self, run: Run, result: dict[str, Any], thoroughly: bool) -> bool:
        receipt = Receipt(run, takes_over=False)
        can_be_sent = receipt.is_welcome and "uid" in result and os.access(run.folder, os.W_OK)
        if not can_be_sent or result["status"] == "running" or self._is_purged(receipt):
            return False
        listed = (self._runs or {}).get(receipt.get("run_id", ""))
        if listed and listed.is_deleted and listed.folder == run.name:
            return False
        wanted = {"phase": phase(result), "contents": CONTENTS, "path": str(run.folder)}
        return (
            (self._is_whole and self._runs is not None and not listed)
            or bool(receipt.get("deleted"))
            or any(receipt.get(key) != value for key, value in wanted.items())
            or (thoroughly and receipt.get("files") != files_of(run))
        )
