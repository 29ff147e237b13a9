"""The RLlib backend, and the launcher that runs a sweep on a Ray cluster."""

from pathlib import Path

from orchestrator import hookimpl


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
