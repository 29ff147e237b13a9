"""A bar on a terminal; elsewhere, and in the run's log, a plain line at each validation."""

import logging
import sys
import time
from collections.abc import Mapping

from rich import progress as bars
from rich.console import Console

from orchestrator.support.terminal import number

log = logging.getLogger(__name__)
QUIETEST_SECONDS = 30


class Progress:
    def __init__(self, total: int, objective: str) -> None:
        self._total, self._objective = total, objective
        self._figures: dict[str, float] = {}
        self._said_at = time.monotonic()
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=20),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(compact=True),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=4,
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("starting", total=total)
        if not self._bar.disable:
            self._bar.start()

    def update(self, steps: int, metrics: Mapping[str, float]) -> None:
        for key, name in (("train/steps_per_second", "steps/s"), ("train/return", "return")):
            if key in metrics:
                self._figures[name] = metrics[key]
        self._show(steps, time.monotonic() - self._said_at > QUIETEST_SECONDS)

    def validated(self, steps: int, score: float) -> None:
        self._figures[f"validation {self._objective}"] = score
        self._show(steps, True)

    def _show(self, steps: int, as_line: bool) -> None:
        text = "  ".join(f"{name} {number(value)}" for name, value in self._figures.items())
        self._bar.update(self._task, completed=steps, description=text)
        if as_line:
            self._said_at = time.monotonic()
            line = f"step {steps:,} of {self._total:,}  {text}"
            log.info("%s", line, extra={"on_screen": self._bar.disable})

    def close(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
