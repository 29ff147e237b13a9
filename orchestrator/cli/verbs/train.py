"""Train a policy, test its best checkpoint on held-out cases, and track it all in MLflow.

python -m orchestrator env=opamp algo=ppo
python -m orchestrator env=gym env.id=Pendulum-v1 algo=sac backend=rllib
python -m orchestrator -m env=cartpole backend=sb3,rllib seed=0,1,2 sweep=backends

env= algo= backend= simulator= preset=   pick configs (`plugins` lists them)
env.KEY= algo.KEY= train.KEY= seed=      set values (--cfg job prints them all)
tags.KEY=VALUE note=TEXT                 label the run in MLflow
config=FILE       start from a run's config.yaml, or from a file that sets some keys
name=NAME         the run's name; with -m, sweep=NAME
output_dir=DIR    where runs and the MLflow store go (outputs)

Hydra's flags:
--config-dir DIR  a folder with your own env/, experiment/, ... files, as for +experiment=NAME
--config-path DIR, --config-name NAME   your own primary config
--cfg job|hydra|all, --package KEY, --resolve, --info   show the config and stop
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.hydra_flags import show_config, show_info
from orchestrator.cli.request import Request
from orchestrator.config.hydra_node import is_for_sweeps
from orchestrator.config.session import own_config_dirs
from orchestrator.config.stored import as_tree
from orchestrator.roles.backend import Config
from orchestrator.runs.folder import Run, check_name, taken
from orchestrator.support.errors import UserError
from orchestrator.support.terminal import command, print_table
from orchestrator.sweeps.sweep import start_sweep
from orchestrator.tracking.location import check_store
from orchestrator.training.hydra_callbacks import HydraCallbacks
from orchestrator.training.preflight import new_config, preflight

if TYPE_CHECKING:
    from orchestrator.policy.policy import Policy

log = logging.getLogger(__name__)


def main(words: Sequence[str]) -> int:
    with own_config_dirs():
        request = Request(words)
        flags, options, start, master = (
            request.flags,
            request.options,
            request.start,
            request.master,
        )
        if flags.info:
            show_info(flags.info, start, master)
        elif flags.cfg:
            show_config(flags, [x for x in request.words if not is_for_sweeps(x)], start, master)
        elif not request.is_sweep:
            return suggest_next(train_one(request))
        elif options.name:
            raise UserError(f"name={options.name} names one run. With -m, write sweep=NAME.")
        else:
            place = options.sweep, options.output_dir
            return start_sweep(request.words, start, master, *place, request.command)
    return 0


def train_one(request: Request) -> Run:
    request.check_is_one_run()
    options, master = request.options, request.master
    config = new_config(request.words, request.start, options.output_dir)
    _check_new_run(config, options.output_dir, options.name)
    callbacks = HydraCallbacks(master.tree | as_tree(config), master.hydra | {"mode": "RUN"})
    from orchestrator.training.experiment import create_run, stored_config

    with callbacks.around("run"):
        run = create_run(config, options.output_dir, options.name, command=request.command)
        callbacks.job(run, lambda: _train(run, stored_config(run)))
    return run


def _check_new_run(config: Config, output_dir: Path, name: str | None) -> None:
    if name:
        check_name("name", name)
        if (folder := output_dir / "runs" / name).exists():
            raise taken(folder)
    preflight(config, output_dir)
    check_store()


def import_policy(
    config: Config, make: Callable[[], Policy], output_dir: Path, name: str | None, source: str
) -> Run:
    """Make, test and report a run whose `train.steps` were trained elsewhere.

    `make` is called once the config has been checked. `source` is kept in the run's result.
    """
    _check_new_run(config, output_dir, name)
    policy = make()
    from orchestrator.training.experiment import create_run, store_policy, stored_config

    run = create_run(config, output_dir, name, imported_from=source)
    store_policy(run, config := stored_config(run), policy, config.train.steps)
    train_and_report(run, config)
    return run


def train_and_report(run: Run, config: Config) -> int:
    _train(run, config)
    return suggest_next(run)


def _train(run: Run, config: Config) -> None:
    from orchestrator.training.experiment import train_and_test

    log.info("Run %s, in %s", run.name, run.folder)
    train_and_test(run, config)
    result = run.result()
    print(
        f"\n{run.name}: {result['status']} at step {result['steps']:,}, {result['seconds']:.0f} s"
    )
    for header, *rows in result["tables"]:
        print()
        print_table(header, rows)


def suggest_next(run: Run) -> int:
    """Returns the exit code."""
    if run.result()["status"] == "stopped":
        print(f"Go on with:\n  {command(f'resume run={run.name}', run.output_dir)}")
        return 1
    print("\nNext:")
    export = f"export run={run.name}" + " group=NAME" * bool(run.result().get("groups"))
    for words in ("ui", f"evaluate run={run.name} out=cases.csv", export):
        print(f"  {command(words, run.output_dir)}")
    return 0
