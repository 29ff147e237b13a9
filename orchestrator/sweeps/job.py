"""One job of a sweep, in a process of its own: start its run, or go on with it."""

import contextlib
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from orchestrator.config.stored import for_json, from_json, from_tree
from orchestrator.runs.folder import DONE, Run
from orchestrator.support.children import ending
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.failures import explained
from orchestrator.support.logs import log_to_screen
from orchestrator.support.machine import tune_process
from orchestrator.support.names import locate
from orchestrator.support.typed import TARGET, Tree
from orchestrator.sweeps.starter import Starter, next_order
from orchestrator.tracking.tracker import fetch_run
from orchestrator.training.hydra_callbacks import HydraCallbacks

LOCK_PATIENCE_SECONDS = 60.0
"""After its sweep was killed, a job is still saving for a moment."""
_CORE_IMPORTS = (
    *("orchestrator.training.experiment", "orchestrator.training.curve"),
    *("matplotlib.backends.backend_agg", "scipy.special"),
)
_idle: list[Starter] = []


@dataclass(frozen=True)
class SweepJob:
    name: str
    """The name of its run's folder."""
    title: str
    """What sets it apart from the other jobs, and its name in MLflow."""
    config: Tree
    parent: str
    """The sweep's uid."""
    experiment: str
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)
    prune_below: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of a share of the run, and the least validation score from there on."""
    trial: int | None = None
    """Its number, in a search."""
    hydra: Tree = field(default_factory=dict)
    """Hydra's own config. It is empty unless the user has set `hydra.callbacks`."""

    def stored(self) -> dict[str, Any]:
        """The job as JSON's values, for `sweep.json` or a search's study."""
        return asdict(self) | {"config": for_json(self.config)}

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `stored`. Format 1 has another name for `prune_below`."""
        fields = {"prune_below" if k == "floors" else k: x for k, x in stored.items()}
        return cls(**fields | {"config": from_json(stored["config"])})

    def run(self, output_dir: Path) -> Run:
        return Run(output_dir / "runs" / self.name, output_dir)

    def status(self, output_dir: Path) -> str | None:
        run = self.run(output_dir)
        return run.look()["status"] if run.folder.exists() else None


class JobProcess:
    """SIGTERM asks it to save and stop. It also gets one when its sweep dies.

    A `remote` job shares no disk with its sweep: it takes its run from MLflow and puts it there.
    """

    def __init__(
        self,
        job: SweepJob,
        output_dir: Path,
        threads: int,
        remote: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        own = {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        self._starter: Starter | None = _free_starter({**os.environ, **own, **(environment or {})})
        self._job, self._output_dir, self._is_stopping = job, output_dir, False
        self._failure = ""
        self._starter.send(_slow_imports(job), (asdict(job), output_dir, remote))

    def stop(self) -> None:
        if self._starter and not self._is_stopping:
            self._is_stopping = True
            self._starter.process.terminate()

    def kill(self) -> None:
        if self._starter:
            self._starter.end()
            self._starter, self._failure = None, "its process was killed."

    def poll(self) -> str | None:
        """None while it runs. Then why it failed, or an empty string."""
        if not self._starter:
            return self._failure
        if (code := self._starter.poll()) is None:
            return None
        starter, line = self._starter, self._starter.last_line()
        self._starter = None
        if self._is_stopping or starter.process.poll() is not None:
            starter.end()
        else:
            _idle.append(starter)
        # Compiled code can end the process with 0 in the middle of the run.
        if code or self._job.status(self._output_dir) == "killed":
            self._failure = line if code > 0 and line else f"its process {ending(code)}."
        return self._failure


def _slow_imports(job: SweepJob) -> list[str]:
    """The modules to import before forking. The user's own are left for each job to import."""
    with contextlib.suppress(Exception):  # The job meets the same error, and reports it.
        return [*_CORE_IMPORTS, *locate(job.config["backend"][TARGET]).slow_imports]
    return []


def _free_starter(environment: Mapping[str, str]) -> Starter:
    with contextlib.suppress(IndexError):
        while starter := _idle.pop():
            is_alike = starter.surroundings == (environment, str(Path.cwd()))
            if is_alike and starter.process.poll() is None:
                return starter
            starter.end()
    return Starter("orchestrator.sweeps.job", environment)


def end_idle_starters() -> None:
    while _idle:
        _idle.pop().end()


def hydra_of_job(node: Tree, number: int, words: Sequence[str]) -> Tree:
    """One job's `hydra` config, made from the sweep's. It is empty if there are no callbacks."""
    if not node.get("callbacks"):
        return {}
    own = {"job": {"num": number, "id": str(number)}, "overrides": {"task": list(words)}}
    return node | {key: node[key] | values for key, values in own.items()}


def _work(job: SweepJob, output_dir: Path, remote: bool) -> None:
    from orchestrator.training.experiment import create_run, stored_config, train_and_test

    run = job.run(output_dir)
    if remote:
        fetch_run(run, job.experiment, job.uid)
    if not run.folder.exists():
        facts = {key: getattr(job, key) for key in ("title", "parent", "experiment", "uid")}
        facts |= {} if job.trial is None else {"trial": {"number": job.trial}}
        create_run(from_tree(job.config), output_dir, job.name, **facts)
    with run.lock(LOCK_PATIENCE_SECONDS):
        if run.result()["status"] in DONE:
            return
    HydraCallbacks(job.config, job.hydra).job(
        run, lambda: train_and_test(run, stored_config(run), job.prune_below, track=remote)
    )


if __name__ == "__main__":
    tune_process()
    fields, destination, is_remote = next_order()
    if "numpy.random" in sys.modules:  # A fork would repeat the starter's numbers.
        sys.modules["numpy.random"].seed()
    log_to_screen()
    try:
        with explained():
            _work(SweepJob(**fields), destination, is_remote)
    except (UserError, RunError) as error:
        sys.exit(" ".join(concealed(str(error)).split()))
