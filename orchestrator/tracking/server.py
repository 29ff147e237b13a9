"""MLflow's UI on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from orchestrator.support.children import Child
from orchestrator.support.confidential import concealed
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.installed import CORE
from orchestrator.tracking.location import QUIET, tracking_uri

HOST = "127.0.0.1"
CLOSING_SECONDS = 5.0


def free_port(wanted: int | None) -> int:
    """The wanted port, or else the first free one from MLflow's usual 5000."""
    for port in [wanted] if wanted else range(5000, 5050):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            return port
    raise UserError(f"port={wanted or 5000} is in use. Choose another.")


@contextlib.contextmanager
def serving(output_dir: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """The server, once it answers."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    # An editable install that predates the entry point gets MLflow's plain UI.
    command += ["--app-name", CORE] * bool(metadata.entry_points(group="mlflow.app", name=CORE))
    environment = os.environ | QUIET
    # In the environment a password is not shown to other users, as it is on a command line.
    environment["MLFLOW_BACKEND_STORE_URI"] = tracking_uri(output_dir)
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # workers for its LLM features
    environment["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    with tempfile.TemporaryFile() as output:
        child = Child(
            [*command, "--workers", "1", "--no-serve-artifacts"],
            CLOSING_SECONDS,
            cwd=output_dir,
            env=environment,
            stdout=output,
            stderr=output,
        )
        server = child.process
        try:
            while not _answers(port):
                if server.poll() is not None:
                    output.seek(0)
                    said = concealed(output.read().decode(errors="replace"))[-2000:]
                    raise RunError(f"The MLflow server did not start:\n{said}")
                time.sleep(0.2)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            child.end(CLOSING_SECONDS)


def _answers(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{HOST}:{port}/health", timeout=2):
        return True
    return False
