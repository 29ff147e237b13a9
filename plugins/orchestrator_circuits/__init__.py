"""Analog circuit sizing: the op-amp envs, the table simulator and ngspice."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import hookimpl

if TYPE_CHECKING:
    from orchestrator.config.schema import Config
    from orchestrator.evaluation import Evaluation


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).parent / "conf"


@hookimpl
def orchestrator_evaluated(config: Config, evaluation: Evaluation, plots: Path) -> None:
    from orchestrator_circuits.task import OpampTask

    if isinstance(config.env, OpampTask):
        from orchestrator_circuits.plots import plot_targets

        path = plots / f"{evaluation.label}_targets.png"
        plot_targets(config.env.circuit, evaluation.rows, evaluation.label, path)
