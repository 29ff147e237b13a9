"""One job of a sweep, in a process of its own: start its run, or go on with it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.confidential import concealed
from orchestrator.config.stored import from_tree
from orchestrator.config.typed import Tree
from orchestrator.errors import RunError, UserError
from orchestrator.logs import log_to_screen
from orchestrator.machine import tune_process
from orchestrator.runs.folder import DONE, Run
from orchestrator.tracking.tracker import fetch

LOCK_PATIENCE_SECONDS = 60.0
"""After its sweep was killed, a job is still saving for a moment."""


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
    floors: list[tuple[float, float]] = field(default_factory=list)

    def run(self, output_dir: Path) -> Run:
        return Run(output_dir / "runs" / self.name, output_dir)

    def status(self, output_dir: Path) -> str | None:
        run = self.run(output_dir)
        return run.look()["status"] if run.folder.exists() else None


class JobProcess:
    """Closing its standard input asks it to save and stop, so it also does when its sweep dies.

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
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  # closed by `poll`
        own = {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "orchestrator.sweeps.job", output_dir, *["remote"][:remote]],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            env={**os.environ, **own, **(environment or {})},
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self._input = self._process.stdin
        self._input.write(json.dumps(asdict(job)).encode() + b"\n")
        self._input.flush()

    def stop(self) -> None:
        self._input.close()

    def poll(self) -> str | None:
        """None while it runs. Then why it failed, or an empty string."""
        code = self._process.poll()
        if code is None:
            return None
        self.stop()
        with self._output:
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 2000))
            lines = self._output.read().decode(errors="replace").strip().splitlines()
        if code < 0:
            return f"killed by {signal.Signals(-code).name}"
        return (lines[-1] if lines else f"exit code {code}") if code else ""


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _work(job: SweepJob, output_dir: Path, remote: bool) -> None:
    from orchestrator.training.experiment import conduct, create_run, stored_config

    run = job.run(output_dir)
    if remote:
        fetch(run, job.experiment, job.uid)
    if not run.folder.exists():
        facts = {key: getattr(job, key) for key in ("title", "parent", "experiment", "uid")}
        create_run(from_tree(job.config), output_dir, job.name, **facts)
    with run.lock(LOCK_PATIENCE_SECONDS):
        if run.result()["status"] in DONE:
            return
    conduct(run, stored_config(run), job.floors, track=remote)


if __name__ == "__main__":
    tune_process()
    log_to_screen()
    order = SweepJob(**json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    try:
        _work(order, Path(sys.argv[1]), remote=len(sys.argv) > 2)
    except (UserError, RunError) as error:
        sys.exit(" ".join(concealed(str(error)).split()))
