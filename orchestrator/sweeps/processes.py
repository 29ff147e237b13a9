"""The default launcher: one process a job, on this machine's cores."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Annotated, ClassVar, Protocol

from pydantic import Field

from orchestrator.runs.folder import Run
from orchestrator.support.machine import cores
from orchestrator.sweeps.job import JobProcess, SweepJob

Stop = Callable[[], bool]


class Running(Protocol):
    def poll(self) -> str | None:
        """None while the job runs. Then why it failed, or an empty string."""

    def stop(self) -> None:
        """Ask it to save and stop."""

    def kill(self) -> None:
        """End it without waiting, as it may hang."""


@dataclass
class Processes:
    """Also the base of other launchers. A subclass's fields are its `hydra.launcher.*` keys."""

    is_local: ClassVar[bool] = True
    """Whether this machine's GPU and memory are those that the jobs get."""

    n_jobs: Annotated[int, Field(ge=1, le=1000)] | None = None

    def check(self) -> None:
        """Raise `UserError` if no job could run."""

    def session(self) -> AbstractContextManager[object]:
        """Entered around all launches of a sweep."""
        return nullcontext()

    def slots(self) -> int:
        return self.n_jobs or cores()

    def start(self, job: SweepJob, sweep: Run, at_once: int) -> Running:
        return JobProcess(job, sweep.output_dir, threads=max(1, cores() // at_once))

    def launch(
        self, jobs: Sequence[SweepJob], sweep: Run, stop: Stop
    ) -> Generator[tuple[SweepJob, str], None, None]:
        """Each job as it ends, with why it failed if it did. Its run is then on this disk."""
        waiting, at_once = list(jobs), min(self.slots(), len(jobs))
        running: list[tuple[SweepJob, Running]] = []
        is_stopping = False
        try:
            while waiting or running:
                if stop() and not is_stopping:
                    is_stopping, waiting = True, []
                    for _, process in running:
                        process.stop()
                while waiting and len(running) < at_once:
                    running.append((waiting[0], self.start(waiting.pop(0), sweep, at_once)))
                for job, process in list(running):
                    if (failure := process.poll()) is not None:
                        running.remove((job, process))
                        yield job, failure
                time.sleep(0.05)
        finally:
            for _, process in running:
                process.kill()
