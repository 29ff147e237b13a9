"""A run's folder, which is the record. MLflow holds a copy. A sweep's folder has the same form."""

import contextlib
import itertools
import json
import logging
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from orchestrator.support.errors import UserError, unknown
from orchestrator.support.files import read_json, write_atomically, write_json

log = logging.getLogger(__name__)
FORMAT = 1
Kind = Literal["runs", "sweeps"]
Status = Literal["created", "running", "finished", "pruned", "stopped", "killed", "failed"]
DONE = ("finished", "pruned")
_OPTIONAL = {"starts": 0, "started": 0.0, "objective": "return", "minimize": False, "tables": []}


@dataclass(frozen=True)
class Run:
    folder: Path
    output_dir: Path
    """Where its MLflow store is."""

    @property
    def name(self) -> str:
        return self.folder.name

    def result(self) -> dict[str, Any]:
        return _OPTIONAL | read_json(self.folder / "result.json", FORMAT)

    def update(self, **changes: Any) -> None:
        result = self.result() | changes
        if (sent := self.tracking()).get("run_id"):
            result |= mlflow_ids(sent)
        write_json(self.folder / "result.json", result, FORMAT)

    def tracking_lock(self) -> FileLock:
        """Held while the run is sent to MLflow, which writes its ids into the result."""
        return FileLock(self.folder / ".tracking.lock")

    def amend(self, **changes: Any) -> None:
        """As `update`, for a run whose own process has ended."""
        with self.tracking_lock():
            self.update(**changes)

    def begin(self, **changes: Any) -> None:
        self.update(status="running", starts=self.result()["starts"] + 1, ended=None, **changes)

    def tracking(self) -> dict[str, Any]:
        """What MLflow has been sent. Losing it costs only the time to send it again."""
        with contextlib.suppress(UserError):
            return read_json(self.folder / "tracking.json", FORMAT)
        return {}

    def is_mirrored(self, result: Mapping[str, Any]) -> bool:
        """Whether MLflow has been told of the start or the end that this result shows."""
        return self.tracking().get("phase") == phase(result)

    def set_tracking(self, state: dict[str, Any]) -> None:
        write_json(self.folder / "tracking.json", state, FORMAT)

    @contextlib.contextmanager
    def lock(self, patience: float = 2.0) -> Iterator[None]:
        """Held for as long as the run is worked on. The system frees it when its process dies."""
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(timeout=patience)
        except Timeout:
            raise UserError(
                f"'{self.name}' is running in another process. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.folder} ({error.strerror}). Change its permissions, or "
                "copy it to a folder that you can write to."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def look(self) -> dict[str, Any]:
        """The result, once a run that lost its process is marked as killed."""
        result = self.result()
        if result["status"] == "running":
            with contextlib.suppress(UserError, OSError), self.lock(patience=0):
                result = self.result()
                if result["status"] == "running":
                    result["status"] = "killed"
                    self.update(status="killed")
        return result


Surveyed = Sequence[tuple[Run, dict[str, Any]]]
"""Runs with their results."""


def jobs_of(sweep: Run, surveyed: Surveyed) -> Surveyed:
    uid = sweep.result()["uid"]
    return [(run, result) for run, result in surveyed if result.get("parent") == uid]


def phase(result: Mapping[str, Any]) -> str:
    """Changes whenever a run starts or ends, even if it ends as it did the time before."""
    trial = (result.get("trial") or {}).get("state")
    return f"{result['status']} after {result['starts']} starts" + f", {trial}" * bool(trial)


def mlflow_ids(sent: Mapping[str, Any]) -> dict[str, str | None]:
    """The MLflow ids to copy into `result.json`. With groups, the model is the first one's."""
    model = next(iter(sent.get("models", {}).values()), None)
    return {"run_id": sent["run_id"], "model_uri": model and f"models:/{model}"}


def shown_name(run: Run, result: Mapping[str, Any]) -> str:
    """The run's name in MLflow. Its table cuts names short, so what sets a job apart is first."""
    title = str(result.get("title", run.name))
    keys = re.findall(r"(?:^| )[\w.]*?(\w+)=", title)
    if len(set(keys)) == len(keys):
        title = re.sub(r"(^| )[\w.]*\.(?=\w+=)", r"\1", title)
    if trial := result.get("trial"):
        settings, _, seed = title.rpartition(" ")
        state = {"best": " (best)", "pruned": " (pruned)"}.get(trial.get("state"), "")
        title = f"trial {trial['number']}{state} {seed} {settings}"
    return title[:250]


def best_objective(result: Mapping[str, Any]) -> float | None:
    """The best validation score, with the sign of its metric."""
    best = result.get("best")
    return float(-best["score"] if result["minimize"] else best["score"]) if best else None


def check_name(key: str, name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name) or name == "latest":
        raise UserError(
            f"{key}={name}: a name is up to 100 letters, digits and ._+- that starts with a letter "
            "or a digit, and is not 'latest'."
        )


def experiment() -> str:
    """The MLflow experiment that new runs belong to."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "orchestrator"


def dated(stem: str) -> str:
    return f"{slug(stem)}-{time.strftime('%m%d-%H%M%S')}"


def slug(text: str) -> str:
    return re.sub(r"[^\w.+]+", "-", text).strip("-.")[:60]


def create(
    output_dir: Path,
    kind: Kind,
    name: str,
    files: Mapping[str, str | bytes],
    exact: bool,
    **facts: Any,
) -> Run:
    """A folder that appears whole or not at all. Unless `exact`, a taken name gets a number."""
    result: dict[str, Any] = {
        "format": FORMAT,
        "run_id": None,
        "model_uri": None,
        "status": "created",
        "steps": 0,
        "seconds": 0.0,
        "test": {},
        "uid": uuid.uuid4().hex,
        "started": time.time(),
        "experiment": experiment(),
    } | facts
    draft = output_dir.absolute() / kind / f".new-{uuid.uuid4().hex}"
    try:
        draft.mkdir(parents=True)
        for file, text in {**files, "result.json": json.dumps(result, indent=2)}.items():
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(draft / file, text)
        for number in itertools.count(1):
            folder = draft.with_name(name if number == 1 else f"{name}-{number}")
            try:
                draft.rename(folder)
                break
            except OSError:
                if not folder.exists():
                    raise
                if exact:
                    raise taken(folder) from None
    except OSError as error:
        raise UserError(
            f"output_dir={output_dir}: cannot write there ({error.strerror}). Choose another."
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Run(folder, output_dir.absolute())


def taken(folder: Path) -> UserError:
    key = folder.parent.name.removesuffix("s")
    return UserError(
        f"{folder} exists. Choose another name, or go on with: resume {key}={folder.name}"
    )


def survey(output_dir: Path, kind: Kind = "runs") -> Surveyed:
    """Every run with its result, oldest first."""
    found = []
    for path in (output_dir.absolute() / kind).glob("[!.]*/result.json"):
        run = Run(path.parent, output_dir.absolute())
        try:
            found.append((run, run.look()))
        except UserError as error:
            log.warning("%s It is left out.", error)
    return sorted(found, key=lambda pair: pair[1]["started"])


def find_run(reference: str, output_dir: Path, kind: Kind = "runs") -> Run:
    """The run that `latest`, a name, a folder or the start of an MLflow id stands for."""
    key, output_dir = kind.removesuffix("s"), output_dir.absolute()
    for folder in (output_dir / kind / reference, Path(reference).expanduser()):
        if reference != "latest" and (folder / "result.json").is_file():
            folder = folder.resolve()
            run = Run(folder, folder.parents[1] if folder.parent.name == kind else output_dir)
            run.look()
            return run
    runs = survey(output_dir, kind)
    if not runs:
        raise UserError(
            f"{key}={reference}: there are no {kind} in {output_dir}. Set output_dir=FOLDER if "
            "they are elsewhere."
        )
    if reference == "latest":
        return runs[-1][0]
    matches = [
        run
        for run, result in runs
        if reference in (result.get("title"), shown_name(run, result))
        or (
            reference
            and (result["run_id"] or run.tracking().get("run_id", "")).startswith(reference)
        )
    ]
    if len(matches) > 1:
        names = ", ".join(run.name for run in matches[:5])
        raise UserError(
            f"{key}={reference} fits {len(matches)} {kind} ({names}). Name one of them."
        )
    if not matches:
        raise unknown(key, reference, ["latest", *(run.name for run, _ in runs)])
    return matches[0]
