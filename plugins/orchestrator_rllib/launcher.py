"""`hydra/launcher=ray`: a sweep's jobs on a Ray cluster that shares no disk with the driver.

Hydra's own Ray launcher pins an old cloudpickle, and starts Ray with the server that `cluster.py`
leaves out.
"""

import os
import shutil
import socket
import tempfile
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from orchestrator import Processes, UserError
from orchestrator.toolkit.launchers import (
    JobProcess,
    Running,
    SweepJob,
    adopt_run,
    configured_uri,
    environment_variables,
    fetch_run,
)
from orchestrator.toolkit.support import require
from orchestrator.toolkit.verbs import Run
from orchestrator_rllib.cluster import check_address, connected, room_for


@dataclass
class RayLauncher(Processes):
    is_local = False

    address: str = ""
    cpus_per_job: Annotated[int, Field(ge=1)] = 1
    gpus_per_job: Annotated[float, Field(ge=0)] = 0

    def check(self) -> None:
        require("ray", "rllib", "hydra/launcher=ray")
        if not self.address:
            raise UserError("hydra/launcher=ray needs hydra.launcher.address=HOST:PORT.")
        if not (configured_uri() or "").startswith(("http://", "https://")):
            raise UserError(
                "hydra/launcher=ray brings runs back through an MLflow server that every node can "
                "reach. Set MLFLOW_TRACKING_URI=http://HOST:PORT."
            )
        check_address("hydra.launcher.address", self.address)

    def session(self) -> AbstractContextManager[object]:
        return connected(self.address, cpus=0)

    def slots(self) -> int:
        fitting = room_for({"CPU": self.cpus_per_job, "GPU": self.gpus_per_job})
        if not fitting and not self.n_jobs:
            raise UserError(
                f"No node has {self.cpus_per_job} CPUs and {self.gpus_per_job:g} GPUs for a job. "
                "Ask for less, or on a cluster that grows on demand set hydra.launcher.n_jobs."
            )
        return self.n_jobs or fitting

    def start(self, job: SweepJob, sweep: Run, at_once: int) -> Running:
        return _RemoteJob(self, job, sweep.output_dir)


class _Host:
    """The actor that looks after one job's process on its node."""

    is_stopping = False

    def run(self, job: SweepJob, threads: int, environment: dict[str, str]) -> str:
        scratch = Path(tempfile.mkdtemp(prefix="orchestrator-"))
        process, run = JobProcess(job, scratch, threads, True, environment), job.run(scratch)
        while (failure := process.poll()) is None:
            if self.is_stopping:
                process.stop()
            time.sleep(0.2)
        if run.folder.exists() and not run.is_mirrored(run.result()):
            return (
                f"{failure} MLflow may lack its end, so {socket.gethostname()} keeps {run.folder}"
            )
        shutil.rmtree(scratch, ignore_errors=True)
        return failure

    def stop(self) -> None:
        self.is_stopping = True


class _RemoteJob:
    def __init__(self, launcher: RayLauncher, job: SweepJob, output_dir: Path) -> None:
        import ray

        self._job, self._output_dir = job, output_dir
        needs = {"num_cpus": launcher.cpus_per_job, "num_gpus": launcher.gpus_per_job}
        self._host: Any = ray.remote(max_concurrency=2, **needs)(_Host).remote()
        read = environment_variables(job.config)
        sent = {
            k: x for k, x in os.environ.items() if k.startswith("MLFLOW_TRACKING_") or k in read
        }
        self._outcome = self._host.run.remote(job, launcher.cpus_per_job, sent)

    def stop(self) -> None:
        self._host.stop.remote()

    def kill(self) -> None:
        import ray

        ray.kill(self._host)  # the job's process does not outlive it

    def poll(self) -> str | None:
        import ray

        if not ray.wait([self._outcome], timeout=0)[0]:
            return None
        try:
            failure: str = ray.get(self._outcome)
        except ray.exceptions.RayError as error:
            failure = f"Ray lost it ({type(error).__name__})."
        ray.kill(self._host)
        job, run = self._job, self._job.run(self._output_dir)
        try:
            has_arrived = fetch_run(run, job.experiment, job.uid)
        except Exception as error:
            return f"its run cannot be fetched from MLflow ({type(error).__name__})."
        if has_arrived:
            adopt_run(run)
        return failure or ("" if has_arrived else "its run did not reach MLflow.")
