"""List the runs, newest last.

python -m orchestrator runs sweep=backends

sweep=NAME   only this sweep's
last=N       only the newest N
output_dir=DIR
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from orchestrator.cli.options import Options, read_options
from orchestrator.runs.folder import best_objective, find_run, jobs_of, survey
from orchestrator.support.terminal import number, print_table
from orchestrator.tracking.following import follow


@dataclass
class RunsOptions(Options):
    sweep: str | None = None
    last: Annotated[int, Field(ge=1)] | None = None


def main(words: Sequence[str]) -> int:
    options, _ = read_options(RunsOptions, words)
    follow(options.output_dir)
    runs = survey(options.output_dir)
    if options.sweep:
        runs = jobs_of(find_run(options.sweep, options.output_dir, "sweeps"), runs)
    if not runs:
        print(f"There are no runs in {options.output_dir}.")
        return 0
    rows = [
        [run.name, (result["run_id"] or run.tracking().get("run_id", "-"))[:8], *_columns(result)]
        for run, result in runs[-(options.last or 0) :]
    ]
    print_table(["name", "id", "status", "started", "steps", "seconds", "best", "test"], rows)
    return 0


def _columns(result: dict[str, Any]) -> list[str]:
    tests = [
        number(metrics.get(result["objective"])) + ("" if name == "default" else f" {name}")
        for name, metrics in result["test"].items()
    ]
    return [
        result["status"] + ", deleted in MLflow" * bool(result.get("deleted")),
        time.strftime("%Y-%m-%d %H:%M", time.localtime(result["started"])),
        f"{result['steps']:,}",
        f"{result['seconds']:.0f}",
        number(best_objective(result)),
        ", ".join(tests) or "-",
    ]
