"""One job of a sweep, in a process of its own: start its run, or go on with it."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from orchestrator.config.stored import from_tree
from orchestrator.runs.folder import DONE, Run
from orchestrator.support.children import Child, ending
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.failures import explained
from orchestrator.support.logs import log_to_screen
from orchestrator.support.machine import tune_process
from orchestrator.support.typed import Tree
from orchestrator.tracking.tracker import fetch_run
from orchestrator.training.hydra_callbacks import HydraCallbacks

LOCK_PATIENCE_SECONDS = 60.0
"""After its sweep was killed, a job is still saving for a moment."""
SAVING_SECONDS = 3.0
"""How long that moment may be. A job that takes longer, or hangs, is killed."""


@dataclass(frozen=True)
class SweepJob:
    name: str
    """Of its run's folder."""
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
    """Hydra's own config, if that has callbacks."""

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `asdict`. Format 1 has another name for `prune_below`."""
        return cls(**{"prune_below" if k == "floors" else k: x for k, x in stored.items()})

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
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  # closed by `kill`
        own = {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        self._child = Child(
            [sys.executable, "-m", "orchestrator.sweeps.job", output_dir, *["remote"][:remote]],
            SAVING_SECONDS,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            env={**os.environ, **own, **(environment or {})},
        )
        self._job, self._output_dir, self._is_stopping = job, output_dir, False
        assert self._child.process.stdin is not None
        with self._child.process.stdin as order:
            order.write(json.dumps(asdict(job)).encode() + b"\n")

    def stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._child.process.terminate()

    def kill(self) -> None:
        self._child.end()
        self._output.close()

    def poll(self) -> str | None:
        """None while it runs. Then why it failed, or an empty string."""
        code = self._child.process.poll()
        if code is None:
            return None
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 2000))
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        self.kill()
        if code > 0 and lines:
            return lines[-1]
        # Compiled code can end the process with 0 in the middle of the run.
        has_failed = code or self._job.status(self._output_dir) == "killed"
        return f"its process {ending(code)}." if has_failed else ""


def hydra_of_job(node: Tree, number: int, words: Sequence[str]) -> Tree:
    """From the sweep's. Only callbacks read it."""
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
    log_to_screen()
    order = SweepJob(**json.loads(sys.stdin.buffer.readline()))
    try:
        with explained():
            _work(order, Path(sys.argv[1]), remote=len(sys.argv) > 2)
    except (UserError, RunError) as error:
        sys.exit(" ".join(concealed(str(error)).split()))
