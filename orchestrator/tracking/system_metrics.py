"""MLflow's own measures of the machine's load, under its own switches. They go into the folder."""

import os
import time
from collections.abc import Sequence

from orchestrator.runs.folder import Run
from orchestrator.runs.journal import SYSTEM_FILE, Journal
from orchestrator.tracking.library import SystemMetricsMonitor
from orchestrator.tracking.location import tracking_uri


def is_wanted() -> bool:
    return os.environ.get("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "").lower() in ("true", "1")


class Sampler:
    def __init__(self, run: Run) -> None:
        self._monitor = SystemMetricsMonitor("", tracking_uri=tracking_uri(run.output_dir))
        self.interval_seconds = float(self._monitor.sampling_interval)
        self._due, self._samples = 0.0, 0
        self._journals: dict[Run, Journal] = {}

    def sample(self, runs: Sequence[Run]) -> None:
        """Take a sample if one is due. The first is logged at once, so a short run gets one."""
        monitor = self._monitor
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self.interval_seconds
        monitor.collect_metrics()
        self._samples += 1
        if (self._samples - 1) % monitor.samples_before_logging:
            return
        prefix = "/".join(filter(None, ["system", monitor.node_id]))
        metrics = {f"{prefix}/{key}": value for key, value in monitor.aggregate_metrics().items()}
        for part in monitor.monitors:
            part.clear_metrics()
        self._journals = {x: self._journals.get(x) or Journal(x.folder, SYSTEM_FILE) for x in runs}
        for journal in self._journals.values():
            journal.log(journal.last_step + 1, 0, metrics)
