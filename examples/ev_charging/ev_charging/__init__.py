"""The plugin's hooks. Every command imports this module, so it imports nothing heavy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ev_charging.task import Charging
from orchestrator import Config, UserError, hookimpl

if TYPE_CHECKING:
    from orchestrator import Evaluation


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).with_name("conf")


@hookimpl
def orchestrator_check(config: Config) -> None:
    if isinstance(config.env, Charging) and config.env.objective == "cost":
        raise UserError(
            "env.objective=cost would keep the dearest checkpoint, or one that never charges. "
            "Use env.objective=return, which is the profit."
        )


@hookimpl
def orchestrator_evaluated(config: Config, evaluation: Evaluation, plots: Path) -> None:
    if isinstance(config.env, Charging):
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.plot(evaluation.values("energy"), evaluation.values("cost"), ".")
        axes.set(xlabel="energy delivered in a day (kWh)", ylabel="cost (EUR)")
        figure.savefig(plots / f"{evaluation.label}_cost.png")
