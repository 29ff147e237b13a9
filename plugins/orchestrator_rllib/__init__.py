"""The RLlib backend, and the launcher that runs a sweep on a Ray cluster."""

from pathlib import Path

from orchestrator import Config, hookimpl
from orchestrator.errors import require


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")


@hookimpl
def orchestrator_check(config: Config) -> None:
    """Here, and not in the backend's check, which comes after the env is compiled and tried."""
    from orchestrator_rllib.backend import RLlib

    if isinstance(config.backend, RLlib):
        require("ray", "rllib", "backend=rllib")
