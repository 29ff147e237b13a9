"""The Stable-Baselines3 backend."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import lazy_loader

from orchestrator import Verb, hookimpl

# Configs name these classes by the package alone.
__getattr__, *_ = lazy_loader.attach(__name__, submod_attrs={"backend": ["StableBaselines3"]})


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")


@hookimpl
def orchestrator_verbs() -> list[Verb]:
    return [Verb("import", "make a run of a model that SB3 saved", _import)]


@hookimpl
def orchestrator_exporters() -> dict[str, Callable[..., None]]:
    return {".zip": _export}


def _export(*arguments: Any) -> None:
    from orchestrator_sb3.models.exporting import export_model

    export_model(*arguments)


def _import(words: Sequence[str]) -> int:
    """Make a run of a model that Stable-Baselines3 or sb3-contrib saved, and test it.

    python -m orchestrator import model=ppo.zip env=gym env.id=Pendulum-v1 algo=ppo

    model=FILE.zip       its algorithm, network and settings are read from it
    normalizer=FILE.pkl  the VecNormalize that it was trained with
    env=NAME, env.KEY=   the env that it was trained on, with its wrappers
    algo.KEY=, name=NAME, output_dir=DIR

    Both files are unpickled, which runs any code in them. Import only what you trust.
    """
    from orchestrator_sb3.models.importing import main

    return main(words)
