"""The words that `size` and `simulate` share: which circuit is meant, its draws, and `out=`."""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from orchestrator import UserError
from orchestrator.toolkit.verbs import (
    PolicyOptions,
    Run,
    changes_env,
    check_out,
    compose_config,
    find_run,
    load_config,
)
from orchestrator_circuits.circuit.loading import warn_if_silenced
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.size.files import PAGE_MARK, check_ours
from orchestrator_circuits.variation.draws import MAX_DRAWS
from orchestrator_circuits.variation.sampling import Sampler

_log = logging.getLogger(__name__)
_PAGES = (".html", ".htm")


@dataclass
class DesignOptions(PolicyOptions):
    out: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    monte_carlo: Annotated[int, Field(ge=2, le=MAX_DRAWS)] | None = None
    process_variation: bool = False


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
        name, chosen = f"The run {run.name}", f"env={config.choices.get('env')}"
        for word in (x for x in overrides if x.startswith("env=") and x != chosen):
            _log.warning("%s is not used, since run= gives the circuit, of %s.", word, chosen)
    if not isinstance(config.env, CircuitTask):
        raise UserError(
            f"{name} is of env={config.choices.get('env')}, which is not a circuit. "
            "Name a circuit's run with run=, or its file with env=circuit env.file=FILE.yaml."
        )
    return Subject(config.env, run, values)


def read_outs(
    out: str | None, suffixes: Sequence[str], *inputs: object
) -> tuple[Path | None, Path | None]:
    """The verb's own file and the datasheet. `out=amp.cir,amp.html` gives both."""
    if out is None:
        return None, None
    cuts = "|".join(f"(?<={re.escape(each)})," for each in (*suffixes, *_PAGES))
    paths = [Path(each).expanduser() for each in re.split(cuts, out, flags=re.I)]
    for path in paths:
        check_out(path, (*suffixes, *_PAGES), *inputs)
    pages = [each for each in paths if each.suffix.lower() in _PAGES]
    others = [each for each in paths if each not in pages]
    if pages[1:] or others[1:]:
        raise UserError(f"out={out}: name at most one {suffixes[0]} file and one .html file.")
    for page in pages:
        check_ours(page, PAGE_MARK, page)
    return next(iter(others), None), next(iter(pages), None)


def read_sampler(task: CircuitTask, options: DesignOptions, is_wanted: bool) -> Sampler | None:
    """If a sampler is wanted, this also turns mismatch off in `task.circuit`, the nominal one."""
    if not is_wanted:
        warn_if_silenced(task.circuit)
        return None
    if task.circuit.is_random:
        task.circuit = task.circuit_with("none")
    return Sampler(task.circuit, task.circuit_with, options.process_variation, options.seed)


def as_command(verb: str, words: Sequence[str]) -> str:
    return shlex.join(["python", "-m", "orchestrator", verb, *words])
