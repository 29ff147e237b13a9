"""Go on from the last checkpoint, in the same MLflow run.

  python -m orchestrator resume run=latest train.steps=2000000
  python -m orchestrator resume sweep=backends

  run=RUN      latest, a name, a folder or an MLflow id; train.KEY=, tags.KEY=, note= and
               device= may change
  sweep=NAME   finished jobs are skipped; hydra/launcher= and hydra.launcher.KEY= may change
  output_dir=DIR

A checkpoint's trainer/ folder holds pickles, so resume only runs that you trust.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.cli.options import Options, read_options
from orchestrator.cli.verbs.train import train_and_report
from orchestrator.runs.folder import find_run
from orchestrator.runs.loading import load_config
from orchestrator.runs.trust import ALLOW
from orchestrator.support.errors import UserError
from orchestrator.sweeps.sweep import resume_sweep
from orchestrator.tracking.following import catch_up
from orchestrator.tracking.location import check_store
from orchestrator.training.preflight import preflight

_LABELS = ("tags.", "note=")
_MAY_CHANGE = (*_LABELS, "train.", "device=", "backend.threads=", "backend.address=")


@dataclass
class ResumeOptions(Options):
    run: str | None = None
    sweep: str | None = None


def main(words: Sequence[str]) -> int:
    options, overrides = read_options(
        ResumeOptions,
        words,
        lambda key: "." in key or key in ("device", "seed", "note", "hydra/launcher"),
    )
    if bool(options.run) == bool(options.sweep):
        raise UserError("Say what to resume: either run=RUN (such as run=latest) or sweep=NAME.")
    if options.sweep:
        return resume_sweep(find_run(options.sweep, options.output_dir, "sweeps"), overrides)
    run = find_run(str(options.run), options.output_dir)
    for word in overrides:
        may_change = word.startswith(_MAY_CHANGE)
        if not may_change or word.startswith("train.init_from="):
            raise UserError(
                f"{word}: a resumed run keeps its settings, but for train.*, tags.*, note, device, "
                f"backend.threads and backend.address. Start anew with train.init_from={run.name}"
            )
    # A resume unpickles the trainer's state, so asking for allow_code would protect nothing.
    config, result = load_config(run, [*overrides, f"{ALLOW}=true"]), run.result()
    if result["status"] == "finished" and result["steps"] >= config.train.steps:
        if overrides and all(word.startswith(_LABELS) for word in overrides):
            from orchestrator.training.experiment import relabel

            check_store()
            relabel(run, config)
            print(f"'{run.name}' has finished, and has its new tags or note.")
            return 0
        if overrides and (result["test"] or not config.train.test):
            raise UserError(
                f"'{run.name}' has finished with {result['steps']:,} steps. To go on, set "
                "train.steps above that."
            )
        if not overrides:
            catch_up([(run, result)])
            print(f"'{run.name}' has finished. To train it further, add train.steps=N.")
            return 0
    preflight(config)
    check_store()
    return train_and_report(run, config)
