"""Optuna's TPE over ranges and choices. Trials are scored on validation cases and never tested."""

import logging
import shlex
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna import distributions
from optuna.trial import FrozenTrial, TrialState

from orchestrator.config.stored import as_yaml, for_json, from_json
from orchestrator.runs.folder import DONE, Run
from orchestrator.runs.journal import read_points, series
from orchestrator.support.errors import UserError
from orchestrator.support.files import write_atomically
from orchestrator.support.terminal import command, number, print_table
from orchestrator.support.typed import Tree, as_text
from orchestrator.sweeps.grid import Checker, key_of, title, values_of
from orchestrator.sweeps.job import SweepJob, hydra_of_job
from orchestrator.sweeps.processes import Stop
from orchestrator.sweeps.settings import SearchSettings
from orchestrator.tracking.location import sqlite_uri

log = logging.getLogger(__name__)
Space = dict[str, distributions.BaseDistribution]
MILESTONES = (30, 50, 70, 90)
"""Percentages of a run at which it is pruned if its best score is below the median trial's."""


def search_space(swept: Sequence[Override], checker: Checker) -> Space:
    """Every choice, and both ends of every range, is checked as a config."""
    if not swept:
        raise UserError(
            "A search needs something to vary, as in 'algo.gamma=interval(0.9,0.999)' or "
            "'algo.learning_rate=tag(log,interval(1e-4,1e-2))'."
        )
    space = {key_of(override): _distribution(override) for override in swept}
    if "seed" in space:
        raise UserError("A search would pick a lucky seed. Use hydra.sweeper.seeds=N instead.")
    ends: dict[str, Any] = {
        key: getattr(shape, "choices", None) or (shape.low, shape.high)  # type: ignore[attr-defined]
        for key, shape in space.items()
    }
    first = {key: as_text(values[0]) for key, values in ends.items()}
    for key, values in ends.items():
        for value in values:
            checker.config(first | {key: as_text(value)})
    return space


def _distribution(override: Override) -> distributions.BaseDistribution:
    sweep = override.value()
    is_log = "log" in getattr(sweep, "tags", ())
    try:
        if isinstance(sweep, IntervalSweep):
            if isinstance(sweep.start, int) and isinstance(sweep.end, int):
                return distributions.IntDistribution(sweep.start, sweep.end, log=is_log)
            return distributions.FloatDistribution(sweep.start or 0, sweep.end or 0, log=is_log)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and steps:
            low, high = sorted((steps[0], steps[-1]))
            return distributions.IntDistribution(low, high, log=is_log, step=abs(steps.step))
    except ValueError as error:
        raise UserError(f"'{override.input_line}': {error}") from error
    return distributions.CategoricalDistribution(values_of(override))


class Search:
    """A search keeps all its state in `study.db` and the runs' folders, so it can always resume."""

    def __init__(
        self, sweep: Run, settings: SearchSettings, space: Space, checker: Checker, hydra: Tree
    ) -> None:
        self._hydra = hydra
        self._sweep, self._settings, self._space, self._checker = sweep, settings, space, checker
        # Trials that crashed stay open in the study, so that a resume tries them again.
        self._crashed: set[int] = set()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            storage=sqlite_uri(sweep.folder / "study.db"),
            study_name=sweep.name,
            direction="maximize",
            load_if_exists=True,
        )

    def run(self, launch: Callable[[Sequence[SweepJob]], object], slots: int, stop: Stop) -> bool:
        """Returns whether every job that was started came to its end."""
        while not stop():
            room = min(slots - len(self._open()), self._settings.n_trials - len(self._study.trials))
            for _ in range(room):
                self._ask()
            trials = self._open()
            if not trials and len(self._study.trials) >= self._settings.n_trials:
                break
            # Seed by seed, so that a trial pruned on its first seed costs no more.
            for seed in range(self._settings.seeds):
                alive = [t for t in trials if set(self._statuses(t)[:seed]) <= {"finished"}]
                launch([self._jobs(trial)[seed] for trial in alive])
            for trial in trials:
                self._tell(trial)
        return not self._crashed

    def _open(self) -> list[FrozenTrial]:
        running = self._study.get_trials(states=[TrialState.RUNNING])
        for trial in running:
            if "jobs" not in trial.user_attrs:  # killed while it was being made
                self._study.tell(trial.number, state=TrialState.FAIL)
        return [t for t in running if "jobs" in t.user_attrs and t.number not in self._crashed]

    def _ask(self) -> None:
        # Seeded by the trial's number, or a resumed search would draw its first trials again.
        self._study.sampler = optuna.samplers.TPESampler(
            seed=len(self._study.trials),
            n_startup_trials=self._settings.n_startup_trials,
            constant_liar=True,
        )
        trial = self._study.ask(self._space)
        values = {key: as_text(x) for key, x in trial.params.items()}
        try:
            config = self._checker.config(values, trial.number)
        except UserError as error:
            log.warning("Trial %s cannot run. %s", trial.number, error)
            self._study.tell(trial, state=TrialState.FAIL)
            return
        trial.set_user_attr("config", for_json(config))
        facts, jobs = self._sweep.result(), []
        for seed in range(config["seed"], config["seed"] + self._settings.seeds):
            job = SweepJob(
                name=f"{self._sweep.name}-{trial.number}-seed-{seed}",
                title=title({**_rounded(trial.params), "seed": str(seed)}),
                config=config | {"seed": seed, "train": config["train"] | {"test": False}},
                parent=facts["uid"],
                experiment=facts["experiment"],
                prune_below=self._thresholds(),
                trial=trial.number,
                hydra=hydra_of_job(self._hydra, trial.number, self._checker.words(values)),
            )
            jobs.append(job.stored())
        trial.set_user_attr("jobs", jobs)

    def _thresholds(self) -> list[tuple[float, float]]:
        """Thresholds for median pruning, computed here since a job may not reach the study."""
        complete = self._study.get_trials(states=[TrialState.COMPLETE])
        if not self._settings.prune or len(complete) < self._settings.n_startup_trials:
            return []
        return [
            (milestone / 100, median(scores))
            for milestone in MILESTONES
            if (
                scores := [
                    t.intermediate_values[milestone]
                    for t in complete
                    if milestone in t.intermediate_values
                ]
            )
        ]

    def _jobs(self, trial: FrozenTrial) -> list[SweepJob]:
        return [SweepJob.read(job) for job in trial.user_attrs["jobs"]]

    def _statuses(self, trial: FrozenTrial) -> list[str | None]:
        """Each run's status. A run that diverged would do so again, so it counts as pruned."""
        output_dir, statuses = self._sweep.output_dir, []
        for job in self._jobs(trial):
            status = job.status(output_dir)
            has_diverged = status == "failed" and job.run(output_dir).result().get("diverged")
            statuses.append("pruned" if has_diverged else status)
        return statuses

    def _tell(self, trial: FrozenTrial) -> None:
        statuses = self._statuses(trial)
        if "pruned" not in statuses and set(statuses) != {"finished"}:
            self._crashed.add(trial.number)
            return
        curves = []
        for job, status in zip(self._jobs(trial), statuses, strict=True):
            if status in DONE:
                points, _ = read_points(job.run(self._sweep.output_dir).folder, having="best/score")
                total = job.config["train"]["steps"]
                curves.append([(100 * step / total, x) for step, x in series(points, "best/score")])
        live = optuna.Trial(self._study, trial._trial_id)
        for milestone in MILESTONES:
            # Take the run's first validation at or after the milestone.
            reached = [next((x for at, x in curve if at >= milestone), None) for curve in curves]
            if None not in reached and milestone not in trial.intermediate_values:
                live.report(fmean(x for x in reached if x is not None), milestone)
        if "pruned" in statuses:
            self._mark(trial, "pruned", None)
            self._study.tell(trial.number, state=TrialState.PRUNED)
        else:
            self._mark(trial, "complete", score := fmean(curve[-1][1] for curve in curves))
            self._study.tell(trial.number, score)

    def _mark(self, trial: FrozenTrial, state: str, score: float | None) -> None:
        """Record the whole trial's state and score in each of its runs."""
        facts = {"number": trial.number, "state": state, "score": score}
        for run in (job.run(self._sweep.output_dir) for job in self._jobs(trial)):
            if run.folder.exists() and run.result().get("trial") != facts:
                run.amend(trial=facts)

    def conclude(self) -> None:
        """Write the best config, and show the leading trials."""
        complete = self._study.get_trials(states=[TrialState.COMPLETE])
        if not complete:
            return
        complete.sort(key=lambda trial: -(trial.value or 0))
        path = self._sweep.folder / "best.yaml"
        write_atomically(path, as_yaml(from_json(complete[0].user_attrs["config"])))
        pruned = len(self._study.get_trials(states=[TrialState.PRUNED]))
        for trial in complete:
            self._mark(trial, "best" if trial is complete[0] else "complete", trial.value)
        table = [["trial", "validation", *self._space]] + [
            [str(t.number), number(t.value), *(_rounded(t.params)[key] for key in self._space)]
            for t in complete[:5]
        ]
        best, counts = complete[0], f"{len(complete)} trials are complete and {pruned} pruned."
        self._sweep.amend(
            winner={"trial": best.number, "score": best.value, "settings": best.params},
            summary=f"Trial {best.number} wins, with a mean validation score of "
            f"{number(best.value)}: {title(_rounded(best.params))}. {counts}",
            tables=[table],
        )
        print(f"\n{counts} The best:\n")
        print_table(table[0], table[1:])
        line = command(shlex.quote(f"config={path}"), self._sweep.output_dir)
        print(f"\nTrain and test the best with:\n  {line}")


def _rounded(params: dict[str, Any]) -> dict[str, str]:
    return {key: f"{x:.4g}" if isinstance(x, float) else str(x) for key, x in params.items()}
