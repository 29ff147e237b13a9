"""A compiled PPO for small networks of plain layers. It needs no torch."""

from pathlib import Path

import lazy_loader

from orchestrator import hookimpl

# Configs name this class by the package alone.
__getattr__, *_ = lazy_loader.attach(__name__, submod_attrs={"backend": ["Numba"]})


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
