"""Remove a run, or a sweep with its runs, from the output folder and from MLflow. It asks first.

python -m orchestrator delete run=latest

run=RUN      latest, a name, a folder or an MLflow id
sweep=NAME   the sweep and all of its runs
yes=true     do not ask
output_dir=DIR
"""

import contextlib
import logging
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.cli.options import Options, read_options
from orchestrator.runs.folder import Run, find_run, jobs_of, survey
from orchestrator.support.confidential import brief
from orchestrator.support.errors import RunError, UserError
from orchestrator.tracking import location

log = logging.getLogger(__name__)
LISTED = 20


@dataclass
class DeleteOptions(Options):
    run: str | None = None
    sweep: str | None = None
    yes: bool = False


def main(words: Sequence[str]) -> int:
    options, _ = read_options(DeleteOptions, words)
    if bool(options.run) == bool(options.sweep):
        raise UserError("Say what to delete: either run=RUN (such as run=latest) or sweep=NAME.")
    if options.sweep:
        sweep = find_run(options.sweep, options.output_dir, "sweeps")
        runs = [*(run for run, _ in jobs_of(sweep, survey(sweep.output_dir))), sweep]
    else:
        runs = [find_run(str(options.run), options.output_dir)]
    for run in runs:
        _check(run)
    location.check_store()
    print(*(run.folder for run in runs[-LISTED:]), sep="\n")
    if len(runs) > LISTED:
        print(f"and {len(runs) - LISTED:,} more")
    if not (options.yes or _is_confirmed(len(runs))):
        print("Nothing was deleted.")
        return 1
    _delete(runs)
    print(f"Deleted {len(runs):,} from the output folder and from MLflow.")
    return 0


def _check(run: Run) -> None:
    if run.folder.parent.name not in ("runs", "sweeps"):
        raise UserError(f"{run.folder} is in no output folder's runs/. Remove it by hand.")
    with run.lock(patience=0):  # This refuses one that is running.
        store = run.tracking().get("store", location.store_name())
    if store == location.store_name() or not run.tracking().get("run_id"):
        return
    if location.configured_uri():
        raise UserError(
            f"'{run.name}' is tracked in another store ({store}). Name that one in "
            "MLFLOW_TRACKING_URI, or unset it for the output folder's own."
        )
    log.warning("'%s' is also tracked in %s, where it stays.", run.name, store)


def _is_confirmed(count: int) -> bool:
    try:
        answer = input(f"Delete {'these' if count > 1 else 'it'} for good, also in MLflow? [y/N] ")
    except (EOFError, OSError):
        raise UserError("There is no terminal to ask on. To delete, add yes=true.") from None
    return answer.strip().lower() in ("y", "yes")


def _delete(runs: Sequence[Run]) -> None:
    from orchestrator.tracking.store import Store

    output_dir, store = runs[0].output_dir, None
    database = location.database_file(location.tracking_uri(output_dir))
    for run in runs:
        with run.lock(patience=0):
            try:  # MLflow comes first: without its folder, the run could not be named again.
                if not database or database.exists():
                    store = store or Store(output_dir)
                    store.remove(run)
            except Exception as error:
                raise RunError(
                    f"MLflow did not delete '{run.name}', so it stays: {brief(error)}"
                ) from error
            aside = run.folder.rename(run.folder.with_name(f".deleted-{uuid.uuid4().hex}"))
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(aside)
