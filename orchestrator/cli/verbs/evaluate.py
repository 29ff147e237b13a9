"""Score a run's policy, beside the env's baselines.

python -m orchestrator evaluate run=latest simulator=ngspice set=autockt out=cases.csv

run=RUN          latest (the default), a name, a folder or an MLflow id
checkpoint=      best (the default), last or a step
set=NAME         one set of test cases; by default all
cases=FILE       your own cases, as CSV or .xlsx; its other columns are kept in the results
count=N          the first N cases of each set
horizon=N        steps allowed in an episode
out=FILE.csv     a row per case
allow_code=true  let a run from elsewhere import the code that its config names
simulator=NAME, env.KEY=, output_dir=DIR
"""

import hashlib
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from orchestrator.cli.options import PolicyOptions, changes_env, read_options
from orchestrator.policy.storage import read_policies
from orchestrator.roles.labelled import LabelledCase, labels_of
from orchestrator.roles.task import MAX_CASES, Case, Task
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import find_run, slug
from orchestrator.runs.journal import Journal
from orchestrator.runs.loading import load_config
from orchestrator.runs.overwriting import check_out
from orchestrator.runs.trust import ALLOW
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.spreadsheets import write_rows
from orchestrator.support.terminal import number, print_table
from orchestrator.tracking.tracker import tracked_if_ours

log = logging.getLogger(__name__)


@dataclass
class EvaluateOptions(PolicyOptions):
    set: str | None = None
    cases: Path | None = None
    count: Annotated[int, Field(ge=1, le=MAX_CASES)] | None = None
    horizon: Annotated[int, Field(ge=1)] | None = None
    out: Path | None = None


def main(words: Sequence[str]) -> int:
    options, overrides = read_options(EvaluateOptions, words, changes_env)
    if options.horizon:
        overrides.append(f"env.wrappers.max_episode_steps={options.horizon}")
    run = find_run(options.run, options.output_dir)
    config = load_config(run, overrides)
    checkpoint = Checkpoints(run.folder).choose(options.checkpoint)
    if options.out:
        check_out(options.out, [".csv"], options.cases, run, config.env)
    sets, simulator = _chosen_cases(config.env, options), config.choices.get("simulator")
    labels = {x: _label(x, checkpoint.step, simulator, sets[x], overrides) for x in sets}
    kept = [run.folder / "evaluations" / f"{label}.csv" for label in labels.values()]
    if options.cases and any(path.is_file() and path.samefile(options.cases) for path in kept):
        # These cases came from an earlier evaluation's table, which stays as it is.
        labels = {name: f"{label}_again" for name, label in labels.items()}

    from orchestrator.evaluation.fit import check_fit
    from orchestrator.evaluation.reports import keep, print_scores, score_set

    policies, scores = read_policies(checkpoint.folder), {}
    check_fit(policies, config.env)
    is_writable = os.access(run.folder, os.W_OK)
    with tracked_if_ours(run):
        for name, cases in sets.items():
            label = labels[name]
            score = scores[name] = score_set(config, policies, name, cases, label)
            if is_writable:
                keep(config, score, run.folder)
                metrics = {
                    f"evaluate/{stem}/{key}": value
                    for stem in (_shared_name(name, options, overrides), label)
                    for key, value in score.policy.means.items()
                }
                Journal(run.folder).log(checkpoint.step, checkpoint.manifest()["seconds"], metrics)
        print(f"{run.name}, checkpoint {checkpoint.step}\n")
        print_scores(scores, config.env.objective)
        if options.out:
            rows = [
                {**row, "set": name} if len(scores) > 1 else row
                for name, score in scores.items()
                for row in score.rows(config.env.objective)
            ]
            write_rows(options.out, rows)
            print(f"\nWrote {len(rows):,} cases to {options.out}")
    return 0


def _chosen_cases(task: Task, options: EvaluateOptions) -> dict[str, list[Case]]:
    if options.cases:
        cases = task.read_cases(options.cases)
        _print_first(cases, options.cases)
        return {options.set or options.cases.stem: cases[: options.count]}
    sets = task.cases("test", options.count or task.test_cases)
    if options.set is None:
        return sets
    if options.set not in sets:
        raise unknown("set", options.set, sets)
    return {options.set: sets[options.set]}


def _print_first(cases: Sequence[Case], path: Path) -> None:
    """Show the first case, so that the user sees a lost row or a wrong unit before any result."""
    if not cases:
        raise UserError(f"cases={path} holds no case. Add one.")
    first = cases[0]
    units = first.units if isinstance(first, LabelledCase) else {}
    shown = {key: f"{number(value)} {units.get(key, '')}" for key, value in first.items()}
    shown |= {key: " ".join(text.split())[:30] for key, text in list(labels_of(first).items())[:4]}
    print(f"Read {len(cases):,} case{'s' * (len(cases) > 1)} from {path.name}. The first is:\n")
    print_table(list(shown), [list(shown.values())])
    print(flush=True)


def _shared_name(name: str, options: EvaluateOptions, overrides: Sequence[str]) -> str:
    """A metric name that all runs evaluated with the same words share, so MLflow lines them up."""
    settings = dict(word.lstrip("+").partition("=")[::2] for word in overrides)
    simulator, _ = settings.pop("simulator", ""), settings.pop(ALLOW, "")
    own_cases = options.cases and options.cases.read_bytes()
    content = repr((sorted(settings.items()), own_cases)).encode()
    parts = [slug(name), slug(simulator), f"first{options.count}" if options.count else ""]
    parts.append("" if options.checkpoint == "best" else slug(options.checkpoint))
    parts.append(hashlib.sha256(content).hexdigest()[:6] if settings or own_cases else "")
    return "_".join(filter(None, parts))


def _label(
    name: str, step: int, simulator: str | None, cases: Sequence[Case], overrides: Sequence[str]
) -> str:
    """A file name made from the cases and overrides, so no other evaluation is overwritten."""
    content = cases, sorted(overrides), *filter(None, map(labels_of, cases))
    digest = hashlib.sha256(repr(content).encode()).hexdigest()[:6]
    return "_".join(filter(None, [slug(name), str(step), slug(str(simulator or "")), digest]))
