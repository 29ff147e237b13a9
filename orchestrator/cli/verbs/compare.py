"""Rank groups of runs that differ only in seed, with intervals and learning curves.

python -m orchestrator compare sweep=backends

sweep=NAME       this sweep's runs; by default every run
runs=A,B*        runs by name, pattern, folder or MLflow id
metric=NAME      by default the env's objective
better=lower     for a metric such as a cost
set=NAME         one set of cases; by default a table for each
out=             a folder, FILE.html or FILE.csv
output_dir=DIR

Without out=, report.html and compare.csv replace those in the sweep's folder, or in
DIR/compare/ when there is no sweep.
"""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from orchestrator.cli.options import Options, read_options
from orchestrator.runs.folder import Run, Surveyed, find_run, jobs_of, survey
from orchestrator.runs.overwriting import check_out
from orchestrator.support.errors import UserError
from orchestrator.tracking.following import catch_up, notice_deletions
from orchestrator.tracking.location import store_name
from orchestrator.tracking.tracker import send


@dataclass
class CompareOptions(Options):
    sweep: str | None = None
    runs: str | None = None
    metric: str | None = None
    better: Literal["higher", "lower"] | None = None
    set: str | None = None
    out: Path | None = None


def main(words: Sequence[str]) -> int:
    options, _ = read_options(CompareOptions, words)
    sweep = find_run(options.sweep, options.output_dir, "sweeps") if options.sweep else None
    output_dir = sweep.output_dir if sweep else options.output_dir

    from orchestrator.compare.rankings import Question, compare
    from orchestrator.compare.report import FILES, report

    runs = survey(output_dir)
    catch_up([*survey(output_dir, "sweeps"), *runs])
    if options.runs:
        runs = _named(options.runs, runs, output_dir)
    if sweep:
        runs = jobs_of(sweep, runs)
    notice_deletions(runs)
    lower = options.better == "lower" if options.better else None
    comparison = compare(runs, Question(options.metric, options.set, lower))
    if not comparison.rankings:
        where = f"the sweep '{sweep.name}'" if sweep else output_dir
        fix = comparison.warnings or ["Train some, or set output_dir=FOLDER if they are elsewhere."]
        raise UserError(f"There are no finished runs to compare in {where}. {' '.join(fix)}")
    out = options.out or (sweep.folder if sweep else output_dir / "compare")
    paths = [out] if out.suffix and not out.is_dir() else [out / name for name in FILES]
    for path in paths:
        check_out(path, [".html", ".csv"], runs, sweep)
    own = sweep if sweep and not options.out and _is_ours(sweep) else None
    report(comparison, sweep.name if sweep else "Runs", paths, own)
    if own:
        send(own)
    return 0


def _is_ours(sweep: Run) -> bool:
    """A running sweep has a mirror already, and someone else's is not copied into this store."""
    is_elsewhere = sweep.tracking().get("store", store_name()) != store_name()
    return sweep.result()["status"] != "running" and not is_elsewhere


def _named(references: str, surveyed: Surveyed, output_dir: Path) -> Surveyed:
    by_name = {run.name: (run, result) for run, result in surveyed}
    chosen: dict[Path, tuple[Run, dict[str, Any]]] = {}
    for reference in filter(None, map(str.strip, references.strip("[]").split(","))):
        matches = [by_name[name] for name in fnmatch.filter(by_name, reference)]
        if not matches:
            run = find_run(reference, output_dir)
            matches = [(run, run.result())]
        chosen |= {run.folder.resolve(): (run, result) for run, result in matches}
    return sorted(chosen.values(), key=lambda pair: pair[1]["started"])
