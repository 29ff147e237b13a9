"""The words that `size` and `simulate` share: those that say which circuit is meant."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator import UserError
from orchestrator.toolkit.verbs import (
    PolicyOptions,
    Run,
    changes_env,
    compose_config,
    find_run,
    load_config,
)
from orchestrator_circuits.envs.task import CircuitTask


@dataclass(frozen=True)
class Subject:
    task: CircuitTask
    run: Run | None
    values: dict[str, str]
    """The remaining `key=value` words, which are the verb's own specs or sizes."""


def read_subject(options: PolicyOptions, words: Sequence[str], rest: Sequence[str]) -> Subject:
    """With `env=` and no `run=`, no run is needed. `rest` are the words that are no options."""
    overrides, values = [], {}
    for word in rest:
        key, equals, text = word.partition("=")
        if not equals:
            raise UserError(
                f"'{word}' is not a setting. Write key=value, with no space before a unit."
            )
        if key.lstrip("+~") == "env" or changes_env(key.lstrip("+~")):
            overrides.append(word)
        else:
            values[key] = text
    keys, run = {word.partition("=")[0] for word in words}, None
    if "env" in keys and "run" not in keys:
        config, name = compose_config(overrides), "The config"
    else:
        try:
            run = find_run(options.run, options.output_dir)
        except UserError as error:
            if "run" in keys:
                raise
            raise UserError(
                f"{error} Or do without a run: env=circuit env.file=FILE.yaml"
            ) from None
        config = load_config(run, [word for word in overrides if not word.startswith("env=")])
        name = f"The run {run.name}"
    if not isinstance(config.env, CircuitTask):
        raise UserError(
            f"{name} is of env={config.choices.get('env')}, which is not a circuit. "
            "Name a circuit's run with run=, or its file with env=circuit env.file=FILE.yaml."
        )
    return Subject(config.env, run, values)
