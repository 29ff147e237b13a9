"""A callback of Hydra's that writes down what it is told."""

import json
from pathlib import Path

from hydra.experimental.callback import Callback


def note(*event):
    with Path("events.jsonl").open("a") as file:
        file.write(json.dumps(event) + "\n")


class Recorder(Callback):
    def on_run_start(self, config, **kwargs):
        note("run_start")

    def on_run_end(self, config, **kwargs):
        note("run_end")

    def on_multirun_start(self, config, **kwargs):
        note("multirun_start")

    def on_multirun_end(self, config, **kwargs):
        note("multirun_end")

    def on_job_start(self, config, **kwargs):
        note("job_start", config.hydra.job.num)

    def on_job_end(self, config, job_return, **kwargs):
        note("job_end", config.hydra.runtime.output_dir, job_return.return_value)
