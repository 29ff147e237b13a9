"""Train a policy, test its best checkpoint on held-out cases, and track it all in MLflow.

python -m orchestrator env=opamp algo=ppo
python -m orchestrator env=gym env.id=Pendulum-v1 algo=sac backend=rllib
python -m orchestrator -m env=cartpole backend=sb3,rllib seed=0,1,2 sweep=backends

env= algo= backend= simulator= preset=   pick configs (`plugins` lists them)
env.KEY= algo.KEY= train.KEY= seed=      set values (--cfg job prints them all)
config=FILE       start from a stored config, such as a run's config.yaml
name=NAME         the run's name; with -m, sweep=NAME
output_dir=DIR    where runs and the MLflow store go (outputs)
--config-dir DIR  a folder with your own env/, preset/, ... files
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli.options import Options, read_options
from orchestrator.config import compose
from orchestrator.config.stored import as_tree, as_yaml, read_config
from orchestrator.roles.backend import Config
from orchestrator.runs.folder import Run, check_name, taken
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.terminal import command
from orchestrator.sweeps.sweep import start_sweep
from orchestrator.tracking.location import check_store
from orchestrator.training.preflight import new_config, preflight

if TYPE_CHECKING:
    from orchestrator.policy.policy import Policy

log = logging.getLogger(__name__)
FLAGS = {"-m": "--multirun", "-c": "--cfg", "-cd": "--config-dir"}


@dataclass
class TrainOptions(Options):
    name: str | None = None
    sweep: str | None = None
    config: Path | None = None


def main(words: Sequence[str]) -> int:
    flags, words = _read_flags(words)
    options, overrides = read_options(TrainOptions, words, passes=lambda key: True)
    stored = read_config(options.config) if options.config else None
    if "--multirun" in flags and "--cfg" not in flags:
        if options.name:
            raise UserError(f"name={options.name} names one run. With -m, write sweep=NAME.")
        return start_sweep(overrides, stored, options.sweep, options.output_dir)
    if "--cfg" in flags:
        print(as_yaml(as_tree(compose.compose_config(overrides, stored))), end="")
        return 0
    config = new_config(overrides, stored, options.output_dir)
    if options.sweep:
        raise UserError(f"sweep={options.sweep} names a sweep. Add -m, or write name=NAME.")
    _check_new_run(config, options.output_dir, options.name)
    from orchestrator.training.experiment import create_run, stored_config

    run = create_run(config, options.output_dir, options.name)
    return train_and_report(run, stored_config(run))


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


def _read_flags(words: Sequence[str]) -> tuple[set[str], list[str]]:
    flags, rest, remaining = set(), [], iter(words)
    for word in remaining:
        if not word.startswith("-"):
            rest.append(word)
            continue
        flag, _, value = word.partition("=")
        flags.add(flag := FLAGS.get(flag, flag))
        if flag not in FLAGS.values():
            raise unknown("flag", flag, FLAGS.values())
        if flag == "--config-dir":
            compose.add_config_dir(Path(value or next(remaining, ".")))
        elif flag == "--cfg" and (value or next(remaining, "job")) != "job":
            raise UserError("--cfg takes the word 'job'.")
    return flags, rest


def train_and_report(run: Run, config: Config) -> int:
    from orchestrator.evaluation.reports import print_scores
    from orchestrator.training.experiment import train_and_test

    log.info("Run %s, in %s", run.name, run.folder)
    scores = train_and_test(run, config)
    result = run.result()
    print(
        f"\n{run.name}: {result['status']} at step {result['steps']:,}, {result['seconds']:.0f} s"
    )
    if result["status"] == "stopped":
        print(f"Go on with:\n  {command(f'resume run={run.name}', run.output_dir)}")
        return 1
    if scores:
        print()
        print_scores(scores, config.env.objective)
    print("\nNext:")
    export = f"export run={run.name}" + " group=NAME" * config.env.has_groups
    for words in ("ui", f"evaluate run={run.name} out=cases.csv", export):
        print(f"  {command(words, run.output_dir)}")
    return 0
