"""A compiled PPO for small networks of plain layers. It needs no torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

from orchestrator import hookimpl

if TYPE_CHECKING:
    from orchestrator import Config

# Configs name this class by the package alone.
__getattr__, *_ = lazy_loader.attach(__name__, submod_attrs={"backend": ["Numba"]})


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")


@hookimpl
def orchestrator_check(config: Config) -> None:
    if type(config.backend).__module__.startswith(f"{__name__}."):
        from orchestrator_numba import head_start

        head_start.begin()
