"""A run from start to end: create it, train, test the best checkpoint, and record how it ended."""

import contextlib
import functools
import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.config.stored import config_text, from_tree, read_config
from orchestrator.evaluation.reports import Score, difference_tables, keep, score_table, write_cases
from orchestrator.evaluation.scoring import evaluate, evaluate_baselines
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policies
from orchestrator.roles.backend import Config
from orchestrator.runs import folder
from orchestrator.runs.checkpoints import Checkpoint, Checkpoints
from orchestrator.runs.folder import Run
from orchestrator.runs.inputs import first_files
from orchestrator.runs.provenance import provenance
from orchestrator.runs.trust import seal
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import Crash, RunError, UserError
from orchestrator.support.failures import explained, is_disk_full
from orchestrator.support.files import write_atomically
from orchestrator.support.logs import log_to_file
from orchestrator.support.signals import StopRequest, stop_requests
from orchestrator.tracking.location import store_name
from orchestrator.tracking.tracker import send, tracked
from orchestrator.training.edits import notice_edits
from orchestrator.training.loop import Loop, PruningThresholds
from orchestrator.training.progress import Progress
from orchestrator.training.recorder import Recorder, by_set

log = logging.getLogger(__name__)


def create_run(config: Config, output_dir: Path, name: str | None, **facts: Any) -> Run:
    stem = "-".join(config.choices.get(group, "") for group in ("env", "algo", "backend"))
    files = first_files(config)
    files["tracking.json"] = json.dumps({"format": folder.FORMAT, "store": store_name()})
    facts |= {"objective": config.env.objective, "minimize": config.env.minimize}
    facts["provenance"] = provenance()
    return folder.create(output_dir, "runs", name or folder.dated(stem), files, bool(name), **facts)


def stored_config(run: Run) -> Config:
    """The config of a run that was just created. It names the run's own copies of files."""
    return from_tree(read_config(run.folder / "config.yaml"))


def store_policy(run: Run, config: Config, policy: Policy, steps: int) -> None:
    """Give a new run its first checkpoint, from a policy that was trained elsewhere."""
    with (
        run.lock(),
        contextlib.closing(Progress(steps, config.env.objective)) as progress,
        contextlib.closing(Recorder(run, config, progress)) as recorder,
    ):
        Loop(run, config, recorder, lambda: False, ()).adopt(policy, steps)


def relabel(run: Run, config: Config) -> None:
    """Give a finished run other tags or another note."""
    with run.lock():
        text = config_text(config, run.folder).encode()
        write_atomically(run.folder / "config.yaml", text)
        run.amend(seal=seal(text))
    send(run)


def train_and_test(
    run: Run, config: Config, thresholds: PruningThresholds = (), track: bool = True
) -> None:
    """Take the run as far as it goes, from wherever it is.

    `track` is off where the run's sweep mirrors it into MLflow.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(run.lock())
        stack.enter_context(log_to_file(run.folder / "log.txt"))
        try:
            start = Checkpoints(run.folder).to_resume()  # This may refuse, so it comes first.
            notice_edits(run, config.env, start)
            for name in run.result()["test"]:
                (run.folder / "evaluations" / f"test_{folder.slug(name)}.csv").unlink(True)
            text = config_text(config, run.folder).encode()
            write_atomically(run.folder / "config.yaml", text)
            # Clear the earlier test's results, since the run is about to change.
            void = {
                name: dict[str, Any]() for name in ("test", "baselines", "differences", "cases")
            }
            run.begin(error=None, tables=[], seal=seal(text), **void)
            if track:
                stack.enter_context(tracked(run))
            with stop_requests() as stop, explained():
                _carry_out(run, config, start, stop, thresholds)
        except BaseException as error:
            _record_failure(run, error)
            if is_disk_full(error):
                raise RunError(
                    f"The disk is full ({error}). Earlier checkpoints are intact. Free some "
                    f"space, then go on with: resume run={run.name}"
                ) from error
            raise


def _record_failure(run: Run, error: BaseException) -> None:
    is_known = isinstance(error, UserError | RunError)
    has_trace = not is_known or error.__cause__ is not None
    log.error("%s", error, exc_info=has_trace, extra={"on_screen": False})
    with contextlib.suppress(OSError):
        if run.result()["status"] != "running":
            return
        run.update(ended=time.time())
        if isinstance(error, KeyboardInterrupt):
            run.update(status="stopped")
        else:
            reason = str(error) if is_known else f"{type(error).__name__}: {error}"
            has_diverged = isinstance(error, RunError) and not isinstance(error, Crash)
            run.update(status="failed", error=concealed(reason), diverged=has_diverged)


def _carry_out(
    run: Run,
    config: Config,
    start: Checkpoint | None,
    stop: StopRequest,
    thresholds: PruningThresholds,
) -> None:
    with (
        contextlib.closing(Progress(config.train.steps, config.env.objective)) as progress,
        contextlib.closing(Recorder(run, config, progress)) as recorder,
    ):
        try:
            status = Loop(run, config, recorder, stop, thresholds).run(start)
        finally:
            from orchestrator.training.curve import draw_learning_curve

            progress.close()
            with contextlib.suppress(OSError):  # Keep the error that ended training.
                draw_learning_curve(run.folder, config.env.objective)
        steps = next((checkpoint.step for checkpoint in Checkpoints(run.folder).all()), 0)
        scores: dict[str, Score] = {}
        run.update(steps=steps, best=recorder.best, **_test_results({}, None))
        if status == "finished" and config.train.test:
            try:
                with stop.at_once():
                    scores = _test(run, config, functools.partial(recorder.log, steps))
            except KeyboardInterrupt:
                log.info("The test was stopped. Training is saved, and a resume tests it.")
                status = "stopped"
        baselines = {
            name: {rival: evaluation.means for rival, evaluation in score.baselines.items()}
            for name, score in scores.items()
        }
        for name, rivals in baselines.items():
            recorder.log(steps, by_set(f"baseline/{name}", rivals))
        objective = config.env.objective
        tables = [score_table(scores, objective)] if scores else []
        run.update(
            status=status,
            seconds=recorder.seconds,
            baselines=baselines,
            differences={name: score.differences(objective) for name, score in scores.items()},
            tables=tables + difference_tables(scores, objective),
            ended=time.time(),
        )


def _test(run: Run, config: Config, record: Callable[[dict[str, float]], None]) -> dict[str, Score]:
    """The policy's results are saved first, as the baselines may take long or be stopped."""
    chosen = Checkpoints(run.folder).choose(which := config.train.test_checkpoint)
    policies, scores, sets = read_policies(chosen.folder), {}, {}
    log.info("Testing the %s checkpoint, of step %s.", which, f"{chosen.step:,}")
    for judge, task in {"": config.env, **config.env.judges()}.items():
        judged = replace(config, env=task, simulator=task.simulator)
        for own_name, cases in task.cases("test", task.test_cases).items():
            name = f"{own_name}_{judge}".removeprefix("default_") if judge else own_name
            evaluation = evaluate(task, policies, cases, f"test_{folder.slug(name)}")
            scores[name], sets[name] = Score(evaluation, {}, policies), (judged, own_name)
            write_cases(judged, scores[name], run.folder)
    run.update(**(results := _test_results(scores, chosen.step)))
    record(by_set("test", results["test"]))
    for name, (judged, own_name) in sets.items():
        baselines = evaluate_baselines(judged.env, own_name, scores[name].policy.cases)
        scores[name] = replace(scores[name], baselines=baselines)
        keep(judged, scores[name], run.folder)
    return scores


def _test_results(scores: Mapping[str, Score], step: int | None) -> dict[str, Any]:
    return {
        "test": {name: score.policy.means for name, score in scores.items()},
        "tested_step": step,
        "cases": {name: score.policy.fingerprint for name, score in scores.items()},
        "case_counts": {name: len(score.policy.cases) for name, score in scores.items()},
    }
