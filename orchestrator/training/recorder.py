"""Names a run's numbers, and hands them to the journal, TensorBoard and the progress display."""

import math
import re
import time
from collections.abc import Mapping
from typing import Any

from orchestrator.envs.training import Report
from orchestrator.roles.backend import Config
from orchestrator.runs.checkpoints import Checkpoint, Checkpoints
from orchestrator.runs.folder import Run
from orchestrator.runs.journal import Journal
from orchestrator.training.progress import Progress

_OURS = re.compile(
    "(validation|best|test|baseline|evaluate|loss)/"
    "|train/(return|episode_length|steps_per_second|info/)"
)


def by_set(prefix: str, sets: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {f"{prefix}/{name}/{k}": x for name, metrics in sets.items() for k, x in metrics.items()}


class Recorder:
    def __init__(self, run: Run, config: Config, progress: Progress) -> None:
        self._run, self._progress, self._journal = run, progress, Journal(run.folder)
        self._sign, self._board = -1 if config.env.minimize else 1, None
        if config.train.tensorboard:
            from tensorboardX import SummaryWriter

            self._board = SummaryWriter(str(run.folder / "tensorboard"), flush_secs=10)
        self.best: dict[str, Any] | None = None
        """`step`, `score`, `return` and `validation` of the best checkpoint."""
        self._origin, self._last = time.monotonic(), (0, 0.0)

    def start(self, checkpoint: Checkpoint | None) -> None:
        """Take up the clock and the best score where a checkpoint left them."""
        seconds = checkpoint.manifest()["seconds"] if checkpoint else 0.0
        self._origin = time.monotonic() - seconds
        self._last = checkpoint.step if checkpoint else 0, seconds
        self.best = None
        for best in Checkpoints(self._run.folder).ranked()[:1]:
            if best.rank()[0]:
                manifest = best.manifest()
                self.best = {
                    key: manifest[key] for key in ("step", "score", "return", "validation")
                }

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._origin, 3)

    def log(self, steps: int, metrics: Mapping[str, float]) -> None:
        new = self._journal.log(steps, self.seconds, metrics)
        if self._board:
            for key, value in new.items():
                self._board.add_scalar(key, value, steps)

    def training(self, steps: int, report: Report, losses: Mapping[str, float]) -> None:
        metrics = {
            f"train/{k}": total / count for k, (total, count) in report.totals.items() if count
        }
        seconds = self.seconds
        metrics["train/steps_per_second"] = (steps - self._last[0]) / max(
            seconds - self._last[1], 1e-3
        )
        self._last = steps, seconds
        self.log(steps, metrics | {f"loss/{name}": value for name, value in losses.items()})
        self._progress.update(steps, metrics)

    def custom(self, steps: int, logged: Mapping[str, float]) -> None:
        """What the user's code has logged. A name that could be taken for ours gets `custom/`."""
        finite = {name: x for name, x in logged.items() if math.isfinite(x)}
        self.log(steps, {"custom/" * bool(_OURS.match(k)) + k: x for k, x in finite.items()})

    def validation(self, steps: int, facts: Mapping[str, Any]) -> None:
        if facts:
            best = self.best
            if not best or (facts["score"], facts["return"]) >= (best["score"], best["return"]):
                best = self.best = {"step": steps, **facts}
            # MLflow's table shows a metric's last value, so the best is logged anew each time.
            metrics = {
                "validation/score": facts["score"],
                **by_set("validation", facts["validation"]),
            }
            metrics |= {"best/score": best["score"], "best/step": best["step"]}
            self.log(steps, metrics | by_set("best", best["validation"]))
            self._progress.validated(steps, self._sign * facts["score"])
        self._journal.sync()

    def close(self) -> None:
        if self._board:
            self._board.close()
