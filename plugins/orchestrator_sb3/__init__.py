"""The Stable-Baselines3 backend."""

from pathlib import Path

from orchestrator import hookimpl


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
