"""The `hydra/launcher`, `hydra/sweeper` and `hydra.*` words of a sweep."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, cast

from pydantic import Field

from orchestrator.config.hydra_node import check_key
from orchestrator.config.overrides import applied, parse
from orchestrator.config.session import composed, options
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import require
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, Tree, build_settings
from orchestrator.sweeps.hydra_launchers import HydraLauncher
from orchestrator.sweeps.processes import Processes

MAX_JOBS = 1000


@dataclass
class SearchSettings:
    n_trials: Annotated[int, Field(ge=1, le=MAX_JOBS)] = 20
    seeds: Annotated[int, Field(ge=1, le=100)] = 1
    """Runs per trial, whose validation scores are averaged."""
    n_startup_trials: Annotated[int, Field(ge=1)] = 5
    """Trials that must be complete before TPE and pruning begin."""
    prune: bool = True

    def __post_init__(self) -> None:
        if self.n_trials * self.seeds > MAX_JOBS:
            raise too_many(self.n_trials * self.seeds)


def too_many(jobs: int | None) -> UserError:
    count = f"{jobs:,}" if jobs else f"over {MAX_JOBS:,}"
    return UserError(f"This sweep has {count} jobs, and the limit is {MAX_JOBS:,}. Split it up.")


def read_hydra_words(words: Sequence[str]) -> tuple[Processes, SearchSettings | None]:
    """The launcher, and the search's settings if the words ask for one."""
    choices = {"launcher": "processes", "sweeper": "basic"}
    settings = []
    for override in map(parse, words):
        key = override.key_or_group
        if override.is_sweep_override():
            raise UserError(f"'{override.input_line}': Hydra's own settings cannot be swept.")
        if key.removeprefix("hydra/") in choices:
            choices[key.removeprefix("hydra/")] = str(override.value())
        else:
            check_key(key.removeprefix("hydra."), override.value())
            settings.append(override)
    values = applied({"hydra": {"launcher": {}, "sweeper": {}}}, settings)["hydra"]
    if choices["sweeper"] not in ("basic", "grid", "optuna"):
        raise unknown("hydra/sweeper", choices["sweeper"], ["basic", "optuna"])
    for kind in (kind for kind in choices if not isinstance(values[kind], dict)):
        raise UserError(f"hydra.{kind} is a section. To choose one, write hydra/{kind}=NAME.")
    search = None
    if choices["sweeper"] == "optuna" or values["sweeper"]:
        search = build_settings(SearchSettings, values["sweeper"], "hydra.sweeper.")
    own = [word for word in words if "launcher" in word.partition("=")[0]]
    return _launcher(choices["launcher"], values["launcher"], own), search


def _launcher(name: str, values: Tree, words: list[str]) -> Processes:
    if name.startswith("submitit"):
        require("submitit", "slurm", f"hydra/launcher={name}")
    if name not in (known := options("hydra/launcher")):
        raise unknown("hydra/launcher", name, known)
    tree = composed([f"hydra/launcher={name}"])["hydra"]["launcher"]
    if issubclass(schema := locate(tree[TARGET]), Processes):
        return cast(Processes, build_settings(schema, tree | values, "hydra.launcher."))
    for key in set(values) - set(tree):
        raise unknown("key", f"hydra.launcher.{key}", (f"hydra.launcher.{k}" for k in tree))
    # A launcher's own mappings, such as Slurm's additional_parameters, take new keys.
    words = [re.sub(r"^\+*(?=hydra\.)", "++", word) for word in words]
    node = composed(words)["hydra"]["launcher"]
    if name == "submitit_slurm" and not shutil.which("sbatch"):
        raise UserError(
            "hydra/launcher=submitit_slurm needs Slurm's sbatch, which is not on the PATH. Run "
            "this on the cluster's login node, or try it here with submitit_local."
        )
    at_once = values.get("array_parallelism") or max(values.get("n_jobs") or 0, 0) or None
    return HydraLauncher(n_jobs=at_once, words=words, threads=node.get("cpus_per_task") or 1)
