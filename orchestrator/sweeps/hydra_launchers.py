"""Hydra's own launchers, such as submitit's for Slurm. Their jobs share the sweep's disk."""

import shutil
import sys
import threading
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext

from orchestrator.config.session import hydra_session
from orchestrator.runs.folder import Run
from orchestrator.support.files import write_atomically
from orchestrator.sweeps.job import JobProcess, SweepJob
from orchestrator.sweeps.processes import Processes, Stop


@dataclass(frozen=True)
class _Task:
    """What Hydra's launcher calls for each job.

    A launcher returns only when all its jobs have ended, and cannot stop them. So each job's
    result, and any request to stop, is passed as a file in `mailbox`.
    """

    jobs: Sequence[SweepJob]
    output_dir: Path
    mailbox: Path
    threads: int

    def __call__(self, config: Any) -> None:
        job, failure = self.jobs[config.job], ""
        if not (self.mailbox / "stop").exists():
            process = JobProcess(job, self.output_dir, self.threads)
            while (ended := process.poll()) is None:
                if (self.mailbox / "kill").exists():
                    process.kill()
                    return
                if (self.mailbox / "stop").exists():
                    process.stop()
                time.sleep(0.2)
            failure = ended
        write_atomically(self.mailbox / job.name, failure)


@dataclass
class HydraLauncher(Processes):
    is_local = False

    words: list[str] = field(default_factory=list)
    threads: int = 1

    def slots(self) -> int:
        return self.n_jobs or sys.maxsize

    def launch(
        self, jobs: Sequence[SweepJob], sweep: Run, stop: Stop
    ) -> Generator[tuple[SweepJob, str], None, None]:
        mailbox, errors = sweep.folder / ".mailbox", []
        shutil.rmtree(mailbox, ignore_errors=True)
        mailbox.mkdir()
        quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null"]
        with hydra_session() as name:
            words = [*quiet, "hydra.sweep.subdir=''", *self.words]
            config = hydra.compose(name, words, return_hydra_config=True)
            config.hydra.sweep.dir = str(sweep.folder / ".launcher")
            config.hydra.overrides.hydra.append(f"hydra.sweep.dir='{sweep.folder / '.launcher'}'")
            context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
            task = _Task(jobs, sweep.output_dir, mailbox, self.threads)
            launcher = Plugins.instance().instantiate_launcher(context, task, config)

        def launch_all() -> None:
            try:
                launcher.launch([[f"+job={index}"] for index in range(len(jobs))], 0)
            except Exception as error:
                errors.append(f"{type(error).__name__}: {error}".strip().splitlines()[0])

        thread = threading.Thread(target=launch_all, daemon=True)
        thread.start()
        pending = list(jobs)
        try:
            while pending:
                if stop():
                    (mailbox / "stop").touch()
                thread.join(0.2)
                is_over = not thread.is_alive()
                for job in list(pending):
                    if (mailbox / job.name).exists():
                        pending.remove(job)
                        yield job, (mailbox / job.name).read_text("utf-8")
                    elif is_over:
                        pending.remove(job)
                        yield job, errors[0] if errors else "its launcher lost it"
        finally:
            if pending:  # as after a second Ctrl-C
                for name in ("stop", "kill"):
                    (mailbox / name).touch()
