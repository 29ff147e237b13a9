"""Start the MLflow UI on this output folder's store, on loopback, until Ctrl-C.

python -m orchestrator ui port=5001

port=N   by default the first free one from 5000
output_dir=DIR
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from orchestrator.cli.options import Options, read_options
from orchestrator.runs.folder import experiment, survey
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.signals import stop_requests
from orchestrator.tracking import location
from orchestrator.tracking.following import follow
from orchestrator.tracking.server import HOST, free_port, serving

LOOK_EVERY_SECONDS = 10


@dataclass
class UiOptions(Options):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None


def main(words: Sequence[str]) -> int:
    options, _ = read_options(UiOptions, words)
    output_dir = options.output_dir.absolute()
    location.check_store()
    uri = location.tracking_uri(output_dir)
    follow(output_dir)
    if uri.startswith("http"):
        print(f"Runs are tracked on a server, which has its own UI: {location.store_name()}")
        return 0
    if (database := location.database_file(uri)) and not database.exists():
        raise UserError(f"There is no MLflow store at {database}. Train first, or set output_dir.")
    port = free_port(options.port)
    from orchestrator.tracking.store import Store

    kept = [x["experiment"] for _, x in survey(output_dir) if "uid" in x and not x.get("deleted")]
    name = kept[-1] if kept and experiment() not in kept else experiment()
    page = f"http://{HOST}:{port}/#/experiments/{Store(output_dir).experiment(name)}/runs"
    page += "?workflowType=machine_learning"
    with stop_requests() as stop, serving(output_dir, port) as server:
        print(f"The MLflow UI is at {page} (Ctrl-C ends it)", flush=True)
        looked_at = time.monotonic()
        while not stop():
            if server.poll() is not None:
                raise RunError(f"The MLflow server ended with code {server.returncode}.")
            if time.monotonic() - looked_at > LOOK_EVERY_SECONDS:
                follow(output_dir, thoroughly=False)
                looked_at = time.monotonic()
            time.sleep(0.2)
    return 0
