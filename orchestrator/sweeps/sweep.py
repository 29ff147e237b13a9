"""A sweep from start to end. Its folder is a run's, and is the parent of its jobs in MLflow."""

import contextlib
import json
import logging
import os
import sys
import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.config import session
from orchestrator.config.compose import Written
from orchestrator.config.hydra_node import is_for_sweeps, sweep_words
from orchestrator.config.overrides import parse
from orchestrator.config.stored import for_json, from_json
from orchestrator.runs import folder
from orchestrator.runs.code import edited
from orchestrator.runs.folder import DONE, Run
from orchestrator.support.errors import UserError
from orchestrator.support.files import read_json, write_json
from orchestrator.support.logs import log_to_file
from orchestrator.support.signals import stop_requests
from orchestrator.support.terminal import command, number
from orchestrator.support.typed import Tree
from orchestrator.sweeps import grid
from orchestrator.sweeps.job import SweepJob, end_idle_starters, hydra_of_job
from orchestrator.sweeps.processes import Processes, Stop
from orchestrator.sweeps.settings import SearchSettings, read_hydra_words
from orchestrator.tracking.location import check_store
from orchestrator.tracking.tracker import tracked
from orchestrator.training.hydra_callbacks import HydraCallbacks

log = logging.getLogger(__name__)
FORMAT = 2


@dataclass
class Plan:
    """`sweep.json`."""

    words: list[str]
    stored: Tree | str | None
    """The config of `config=FILE`, as `for_json` gives it."""
    working_dir: str
    config_dirs: list[str]
    jobs: list[dict[str, Any]]
    """The jobs of a grid. A search keeps its jobs in its study instead."""
    callbacks: list[Tree] = field(default_factory=lambda: [{}, {}])
    """The sweep's config and Hydra's own, if that has callbacks."""


class _Sweep:
    """The plan's words, sorted and checked."""

    def __init__(self, plan: Plan, output_dir: Path) -> None:
        hydra_words = [word for word in plan.words if is_for_sweeps(word)]
        # As in Hydra, the last word on a key holds.
        parsed = [parse(word) for word in plan.words if word not in hydra_words]
        last = {grid.key_of(override): override for override in parsed}
        self.swept = [override for override in last.values() if override.is_sweep_override()]
        for override in (x for x in self.swept if x.is_hydra_override()):
            raise UserError(f"'{override.input_line}': Hydra's own settings cannot be swept.")
        self.launcher, self.search = read_hydra_words(hydra_words)
        self.checker = grid.Checker(
            [*last.values()], from_json(plan.stored), output_dir, self.launcher.is_local
        )
        self.callbacks = HydraCallbacks(*plan.callbacks)
        if any(override.is_interval_sweep() for override in self.swept):
            self.search = self.search or SearchSettings()
        if self.search:
            from orchestrator.sweeps.search import search_space

            self.space = search_space(self.swept, self.checker)
        self.launcher.check()
        check_store()


def start_sweep(
    words: Sequence[str],
    stored: Tree | None,
    master: Written,
    name: str | None,
    output_dir: Path,
    typed: str,
) -> int:
    """`master` is the config without its swept words, and `typed` the whole command."""
    output_dir = output_dir.absolute()
    if name:
        folder.check_name("sweep", name)
        if (output_dir / "sweeps" / name).exists():
            raise folder.taken(output_dir / "sweeps" / name)
    stem = name or folder.dated("sweep")
    while not name and (output_dir / "sweeps" / stem).exists():
        time.sleep(1)
        stem = folder.dated("sweep")
    for old in (output_dir / "runs").glob(f"{stem}-[0-9]*"):
        raise UserError(f"sweep={stem}: {old} is in the way of its runs. Choose another name.")
    words = [  # Name the latest run now, before the sweep adds its own.
        word.removesuffix("latest") + folder.find_run("latest", output_dir).name
        if word.endswith(".init_from=latest")
        else word
        for word in (*sweep_words(master.hydra), *words)
    ]
    config_dirs = list(map(str, session.user_dirs))
    plan = Plan(list(words), for_json(stored), str(Path.cwd()), config_dirs, [])
    if master.hydra["callbacks"]:
        plan.callbacks = [master.tree, master.hydra | {"mode": "MULTIRUN"}]
    sweep, uid = _Sweep(plan, output_dir), uuid.uuid4().hex
    for index, values in enumerate([] if sweep.search else grid.combinations(sweep.swept)):
        title = grid.title(values)
        job_name = "-".join(filter(None, [stem, str(index), folder.slug(title)]))
        config = sweep.checker.config(values, index)
        node = hydra_of_job(plan.callbacks[1], index, sweep.checker.words(values))
        job = SweepJob(job_name, title or stem, config, uid, folder.experiment(), hydra=node)
        plan.jobs.append(job.stored())
    files = {"sweep.json": json.dumps({"format": FORMAT, **asdict(plan)}, indent=2)}
    run = folder.create(output_dir, "sweeps", stem, files, True, uid=uid, command=typed)
    return _carry_out(run, plan, sweep)


def resume_sweep(run: Run, words: Sequence[str]) -> int:
    for word in words:
        if not is_for_sweeps(word):
            raise UserError(f"{word}: a resumed sweep keeps its settings, but for hydra's own.")
    plan = Plan(**read_json(run.folder / "sweep.json", FORMAT))
    if any(word.startswith("hydra/launcher=") for word in words):
        plan.words = [word for word in plan.words if "hydra.launcher." not in word]
    plan.words += words
    with contextlib.suppress(OSError):  # where the user's own env and relative paths were
        os.chdir(plan.working_dir)
        sys.path.append(plan.working_dir)
    for path in filter(Path.is_dir, map(Path, plan.config_dirs)):
        session.add_config_dir(path)
    sweep = _Sweep(plan, run.output_dir)
    _warn_of_edits(run)
    return _carry_out(run, plan, sweep)


def _warn_of_edits(sweep: Run) -> None:
    """Warn on the screen if the env's code has changed. Each job warns only in its own log."""
    runs = folder.jobs_of(sweep, folder.survey(sweep.output_dir))
    names = {name for _, result in runs for name in edited(result.get("code", {}))}
    if names:
        log.warning(
            "The env's code has changed (%s). Unfinished jobs go on from fresh episodes, and "
            "choose their best checkpoints anew. Finished jobs keep the old code's scores.",
            ", ".join(sorted(names)),
        )


def _carry_out(run: Run, plan: Plan, sweep: _Sweep) -> int:
    with run.lock(), log_to_file(run.folder / "log.txt"):
        # A resume may have added words.
        write_json(run.folder / "sweep.json", asdict(plan), FORMAT)
        run.begin()
        with tracked(run), stop_requests() as stop:
            status, began = "failed", time.monotonic()
            try:
                with sweep.launcher.session(), sweep.callbacks.around("multirun"):
                    is_whole = _run_jobs(run, plan, sweep, stop)
                status = "finished" if is_whole else "failed"
            finally:
                end_idle_starters()
                status = "stopped" if stop() else status
                run.update(
                    status=status, seconds=run.result()["seconds"] + time.monotonic() - began
                )
    print(f"\nSweep {run.name}: {status}.")
    words = "ui" if status == "finished" else f"resume sweep={run.name}"
    print(f"Next:\n  {command(words, run.output_dir)}")
    return int(status != "finished")


def _run_jobs(run: Run, plan: Plan, sweep: _Sweep, stop: Stop) -> bool:
    """Returns whether none failed."""
    if sweep.search:
        from orchestrator.sweeps.search import Search

        log.info("Search %s: %s trials.", run.name, sweep.search.n_trials)
        search = Search(run, sweep.search, sweep.space, sweep.checker, plan.callbacks[1])
        # Trials that start together cannot learn from each other, so there are several rounds.
        most = max(sweep.search.n_startup_trials, sweep.search.n_trials // 4)
        slots = sweep.launcher.n_jobs or min(sweep.launcher.slots(), most)
        is_whole = search.run(lambda jobs: _launch(jobs, run, sweep.launcher, stop), slots, stop)
        search.conclude()
        return is_whole
    jobs = [SweepJob.read(job) for job in plan.jobs]
    done = sum(job.status(run.output_dir) in DONE for job in jobs)
    log.info("Sweep %s: %s jobs%s.", run.name, len(jobs), f", {done} of them finished" * bool(done))
    _launch(jobs, run, sweep.launcher, stop)
    if not stop():
        from orchestrator.compare.report import report_sweep

        report_sweep(run)
    return all(job.status(run.output_dir) in DONE for job in jobs)


def _launch(jobs: Sequence[SweepJob], sweep: Run, launcher: Processes, stop: Stop) -> None:
    jobs = [job for job in jobs if job.status(sweep.output_dir) not in DONE]
    if not jobs or stop():
        return
    with contextlib.closing(launcher.launch(jobs, sweep, stop)) as ended:
        for count, (job, failure) in enumerate(ended, 1):
            heading = f"[{count}/{len(jobs)}] {job.title}"
            _say_ended(heading, job.run(sweep.output_dir), "" if stop() else failure)


def _say_ended(heading: str, run: Run, failure: str) -> None:
    result: dict[str, Any] = run.look() if run.folder.exists() else {"status": "not started"}
    if failure:
        where = f" See {run.folder / 'log.txt'}" if run.folder.exists() else ""
        log.warning("%s failed: %s%s", heading, failure, where)
    elif (best := folder.best_objective(result)) is not None:
        log.info("%s %s, best validation %s", heading, result["status"], number(best))
    else:
        log.info("%s %s", heading, result["status"])
