"""Starts or joins Ray so that it contacts nothing else. Call `prepare` before importing it."""

import contextlib
import logging
import os
import signal
import socket
import warnings
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from orchestrator import UserError
from orchestrator_rllib.internals import drop_api_server

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_worker_niceness": "0",  # Training waits for them, so keep their priority.
}
# Despite its name, this is the switch that makes every Ray process bind 127.0.0.1 alone.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def _host_and_port(address: str) -> tuple[str | None, int | None]:
    parts = urlsplit(f"//{address}")
    return parts.hostname, parts.port


def check_address(key: str, address: str) -> None:
    """Fail at once on a wrong address, which Ray would retry for minutes."""
    try:
        host, port = _host_and_port(address)
        if not (host and port) or "/" in address:
            raise ValueError("it must be HOST:PORT, as `ray start --head` prints it")
        socket.create_connection((host, port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise UserError(
            f"{key}={address}: no Ray cluster answers there ({error}). Leave it out to start Ray "
            "on this machine."
        ) from error


def prepare(address: str | None) -> None:
    os.environ.update(QUIET)
    host = (address and _host_and_port(address)[0]) or "localhost"
    if host in ("localhost", "::1") or host.startswith("127."):
        os.environ.update(LOOPBACK)
    warnings.filterwarnings("ignore", module=r"ray(\.|$)")
    import ray  # noqa: F401  # sets its loggers' levels

    for name in ("ray", "ray.rllib"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextlib.contextmanager
def connected(address: str | None, cpus: int) -> Iterator[None]:
    """The cluster at the address, or one with `cpus` slots on loopback that ends with the block."""
    prepare(address)
    import ray

    if ray.is_initialized():  # The calling program has started Ray.
        yield
        return
    drop_api_server()
    local = {"include_dashboard": False, "num_cpus": cpus, "object_store_memory": 2**29}
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        size = {} if address else local
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **size)
        with contextlib.suppress(ValueError):  # not in the main thread
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's handler would exit without saving.
        yield
    finally:
        ray.shutdown()


def room_for(needs: Mapping[str, float]) -> int:
    """How many actors with these needs fit on the cluster. Asked for more, Ray would wait for ever
    without a message."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    wanted = {name: amount for name, amount in needs.items() if amount}
    return sum(min(int(node.get(k, 0) / x + 1e-9) for k, x in wanted.items()) for node in nodes)
