"""The RLlib backend, and the launcher that runs a sweep on a Ray cluster."""

from pathlib import Path

import lazy_loader

from orchestrator import Config, hookimpl
from orchestrator.toolkit.support import require
from orchestrator_rllib.backend import RLlib

# Configs name these classes by the package alone.
__getattr__, *_ = lazy_loader.attach(__name__, submod_attrs={"launcher": ["RayLauncher"]})


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")


@hookimpl
def orchestrator_check(config: Config) -> None:
    """Report a missing Ray now. The backend's own check runs only after the env is compiled."""
    if isinstance(config.backend, RLlib):
        require("ray", "rllib", "backend=rllib")
