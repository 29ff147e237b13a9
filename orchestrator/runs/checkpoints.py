"""A run's checkpoints: written whole, checked when read, and thinned out."""

import contextlib
import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.support.errors import RunError, UserError, unknown
from orchestrator.support.files import NewerFormat, read_json, sync, write_json

log = logging.getLogger(__name__)
FORMAT = 1
TRAINER = "trainer"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @property
    def step(self) -> int:
        return int(self.folder.name)

    def manifest(self) -> dict[str, Any]:
        return read_json(self.folder / "manifest.json", FORMAT)

    def amend(self, facts: dict[str, Any]) -> None:
        write_json(self.folder / "manifest.json", self.manifest() | facts, FORMAT)

    def scored_by(self) -> dict[str, str]:
        """Checksums of the code that gave its score."""
        manifest = self.manifest()
        return dict(manifest.get("scored_by", manifest.get("code", {})))

    def rank(self) -> tuple[float, ...]:
        """Validation score, then validation return, then step. Without a score it comes last."""
        with contextlib.suppress(UserError, KeyError, TypeError):
            manifest = self.manifest()
            return 1, float(manifest["score"]), float(manifest["return"]), self.step
        return 0, self.step

    def damage(self, with_trainer: bool) -> str | None:
        try:
            files = self.manifest()["files"]
        except NewerFormat:
            raise
        except (UserError, KeyError):
            return "manifest.json is missing or cut"
        if with_trainer and not any(name.startswith(f"{TRAINER}/") for name in files):
            return f"{TRAINER}/ is not in its manifest"
        for name, checksum in files.items():
            if with_trainer or not name.startswith(f"{TRAINER}/"):
                if not (self.folder / name).is_file():
                    return f"{name} is missing"
                if _checksum(self.folder / name) != checksum:
                    return f"{name} is cut or altered"
        return None


class Checkpoints:
    def __init__(self, run_folder: Path) -> None:
        self._root = run_folder / "checkpoints"

    def all(self) -> list[Checkpoint]:
        """Newest first."""
        found = [Checkpoint(path) for path in self._root.glob("*") if path.name.isdecimal()]
        return sorted(found, key=lambda checkpoint: -checkpoint.step)

    def ranked(self) -> list[Checkpoint]:
        return sorted(self.all(), key=Checkpoint.rank, reverse=True)

    def write(self, step: int, fill: Callable[[Path], None], facts: dict[str, Any]) -> None:
        draft = self._root / f".new-{step}"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            (draft / TRAINER).mkdir(parents=True)
            fill(draft)
            files = {}
            for path in sorted(draft.rglob("*")):
                sync(path)
                if path.is_file():
                    files[path.relative_to(draft).as_posix()] = _checksum(path)
            write_json(draft / "manifest.json", {"step": step, **facts, "files": files}, FORMAT)
            sync(draft)
            self._remove(self._root / str(step))
            draft.rename(self._root / str(step))
            sync(self._root)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def thin_out(self, keep_last: int) -> None:
        best = self.ranked()[0]
        for checkpoint in self.all()[keep_last:]:
            if checkpoint != best:
                self._remove(checkpoint.folder)

    def choose(self, which: str) -> Checkpoint:
        """`best`, `last` or a step. A damaged one gives way to the next, with a warning."""
        candidates = self.ranked() if which == "best" else self.all()
        if not candidates:
            raise UserError(f"'{self._root.parent.name}' has no checkpoint yet.")
        if which not in ("best", "last"):
            known = ["best", "last", *(checkpoint.folder.name for checkpoint in candidates)]
            candidates = [c for c in candidates if c.folder.name == which]
            if not candidates:
                raise unknown("checkpoint", which, known)
        for checkpoint in self._intact(candidates, with_trainer=False):
            return checkpoint
        raise RunError(f"No intact checkpoint for checkpoint={which} in {self._root}.")

    def to_resume(self) -> Checkpoint | None:
        """The newest intact one. Damaged ones after it are set aside, to be trained again."""
        for leftover in [*self._root.glob(".new-*"), *self._root.glob(".old-*")]:
            shutil.rmtree(leftover, ignore_errors=True)
        candidates = self.all()
        chosen = next(self._intact(candidates, with_trainer=True), None)
        if candidates and chosen is None:
            raise UserError(
                f"'{self._root.parent.name}' has no intact checkpoint to resume from. Start again "
                f"with config={self._root.parent / 'config.yaml'}"
            )
        for damaged in candidates[: candidates.index(chosen) if chosen else 0]:
            aside = self._root / f".damaged-{damaged.step}"
            shutil.rmtree(aside, ignore_errors=True)
            damaged.folder.rename(aside)
        return chosen

    def _intact(self, candidates: list[Checkpoint], with_trainer: bool) -> Iterator[Checkpoint]:
        passed_over = False
        for checkpoint in candidates:
            if damage := checkpoint.damage(with_trainer):
                log.warning("Checkpoint %s is damaged: %s.", checkpoint.step, damage)
                passed_over = True
                continue
            if passed_over:
                log.warning("Falling back to checkpoint %s.", checkpoint.step)
            yield checkpoint

    def _remove(self, folder: Path) -> None:
        if folder.exists():  # renamed first, so that half of a checkpoint is never seen
            shutil.rmtree(folder.rename(self._root / f".old-{folder.name}"))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
