"""The Stable-Baselines3 backend."""

from pathlib import Path

import lazy_loader

from orchestrator import hookimpl

# Configs name these classes by the package alone.
__getattr__, *_ = lazy_loader.attach(__name__, submod_attrs={"backend": ["StableBaselines3"]})


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")
