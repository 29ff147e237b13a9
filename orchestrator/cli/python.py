"""Training and its results from a script or a notebook."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.cli.request import Request
from orchestrator.cli.verbs.train import train_one
from orchestrator.config.session import own_config_dirs
from orchestrator.config.stored import read_tree, with_later_keys
from orchestrator.policy.policy import Policy
from orchestrator.roles.task import Task
from orchestrator.runs.folder import Run, find_run, jobs_of, survey
from orchestrator.runs.loading import load_policy
from orchestrator.support.errors import UserError
from orchestrator.support.logs import show_our_loggers
from orchestrator.support.names import importable_name
from orchestrator.support.numba_cache import guard_numba_cache
from orchestrator.support.typed import leaves
from orchestrator.tracking.following import notice_deletions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TrainedRun:
    name: str
    folder: Path
    run_id: str | None
    """In MLflow."""
    test: dict[str, dict[str, float]]
    """The mean of each metric, by set of cases."""
    status: str
    """`finished`, or `stopped` after an interrupt."""
    model_uri: str | None

    def policy(self, checkpoint: str | int = "best", group: str | None = None) -> Policy:
        return load_policy(self.folder, checkpoint, group=group)


def train(
    overrides: Sequence[str] | str = (), env: Callable[..., Any] | str | None = None
) -> TrainedRun:
    """Train, test and track one run, from the words that the command line takes.

    `env` is a Gymnasium id, a class of env or of `Task`, or a function that makes a Gymnasium env.
    It may be defined in the calling script or notebook. Bad input raises `UserError`.
    """
    words = shlex.split(overrides) if isinstance(overrides, str) else [*map(str, overrides)]
    show_our_loggers()
    guard_numba_cache()
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with own_config_dirs():
        request = Request([*_env_words(env), *words])
        if request.is_sweep or request.flags.cfg or request.flags.info:
            raise UserError("train makes one run. Call it in a loop, or use the command line's -m.")
        run = train_one(request)
    result = run.result()
    facts = (result[key] for key in ("run_id", "test", "status", "model_uri"))
    return TrainedRun(run.name, run.folder, *facts)


def _env_words(env: Callable[..., Any] | str | None) -> list[str]:
    if env is None:
        return []
    if isinstance(env, str):
        return ["env=gym", f"env.id={env}"]
    if not callable(env):
        raise UserError(
            f"env is a {type(env).__name__}, and a run needs several copies. Pass its class, or a "
            "function that makes one."
        )
    name, bases = importable_name(env), [x.__name__ for x in getattr(env, "__mro__", ())]
    if isinstance(env, type) and issubclass(env, Task):
        return ["env=gym", "preset=none", f"env._target_={name}"]
    return [f"env={'pettingzoo' if 'ParallelEnv' in bases else 'gym'}", f"env.id={name}"]


def results(output_dir: str | Path = "outputs", sweep: str | None = None) -> pd.DataFrame:
    """A row for each run, oldest first, but for those that were deleted in MLflow.

    The columns are facts such as `name` and `status`, then `seed` and the config's other dotted
    keys, and then the metrics under their names in MLflow, such as `test/default/return`.
    """
    import pandas as pd

    if not (folder := Path(output_dir).expanduser()).is_dir():
        raise UserError(f"output_dir={output_dir}: there is no such folder.")
    runs = survey(folder)
    if sweep:
        runs = jobs_of(find_run(sweep, folder, "sweeps"), runs)
    notice_deletions(runs)
    sweeps = {result.get("uid"): run.name for run, result in survey(folder, "sweeps")}
    facts = ("run_id", "model_uri", "status", "steps", "seconds")
    rows = [
        {"name": run.name, "sweep": sweeps.get(result.get("parent", ""))}
        | {key: result[key] for key in facts}
        | _settings(run)
        | _metrics(result)
        for run, result in runs
        if not result.get("deleted")
    ]
    return pd.DataFrame(rows, columns=None if rows else ["name", "sweep", *facts, "seed"])


def _settings(run: Run) -> dict[str, Any]:
    try:
        tree = with_later_keys(read_tree(run.folder / "config.yaml"))
    except UserError:
        return {}
    choices = tree.pop("choices", None) or {}
    # A list would keep pandas from grouping by its column.
    values = {key: _hashable(value) for key, value in leaves(tree)}
    return {"seed": tree.get("seed")} | choices | values | choices


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return tuple(leaves(value)) if isinstance(value, dict) else value


def _metrics(result: dict[str, Any]) -> dict[str, Any]:
    best, trial = result.get("best") or {}, result.get("trial") or {}
    tested = {"test": result["test"], "baseline": result.get("baselines", {})}
    nested = tested | {"best": {k: best[k] for k in ("score", "step") if k in best}}
    nested["best"] |= best.get("validation", {})
    found = dict(leaves(nested, separator="/"))
    return found | ({"trial": trial["number"], "trial/score": trial.get("score")} if trial else {})
