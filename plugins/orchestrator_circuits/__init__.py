"""Analog circuit sizing: the envs, the table simulator, ngspice and the `size` verb."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import UserError, Verb, hookimpl

if TYPE_CHECKING:
    from orchestrator.config.schema import Config
    from orchestrator.evaluation import Evaluation


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).parent / "conf"


@hookimpl
def orchestrator_check(config: Config) -> None:
    if not config.train.init_from:
        return
    from orchestrator_circuits.sizing_task import SizingTask

    task = config.env
    if isinstance(task, SizingTask) and task.formulation == "families" and not task.families:
        raise UserError(
            f"train.init_from={config.train.init_from}: that policy moves along the families of "
            "its own survey, and a new survey would give others. Add env.families=FOLDER, with "
            "that run's folder."
        )


@hookimpl
def orchestrator_verbs() -> Sequence[Verb]:
    return [Verb("size", "size a circuit to your spec, and write its netlist", _size)]


def _size(words: Sequence[str]) -> int:
    """Size a run's circuit to your spec, check it on ngspice, and write its netlist.

    python -m orchestrator size run=latest gain=300 ugbw=20MHz phm=60 ibias=1mA out=amp.cir

    SPEC=VALUE       each of the circuit's specs: 300, 50dB, 20Meg, 1mA, or a range as 0.5..0.7
    run=RUN          latest (the default), a name, a folder or an MLflow id
    checkpoint=      best (the default), last or a step
    out=FILE.cir     a netlist for `ngspice -b`, one more per further corner, and FILE_bode.png
    least=           current or area: spend the margins on lowering it
    budget=N         simulations for the search that follows a miss, and for least=
    allow_code=true  let a run from elsewhere import the code that it names
    simulator=NAME, env.KEY=, output_dir=DIR

    If no design meets the spec, it shows the nearest and what blocks it, and exits with 1.
    """
    from orchestrator_circuits.size.command import main

    return main(words)


@hookimpl
def orchestrator_evaluated(
    config: Config, evaluation: Evaluation, baselines: Mapping[str, Evaluation], plots: Path
) -> None:
    from orchestrator_circuits.task import CircuitTask

    if isinstance(config.env, CircuitTask):
        from orchestrator_circuits.plots import plot_budget, plot_targets

        label = evaluation.label
        plot_targets(config.env.circuit, evaluation.rows, label, plots / f"{label}_targets.png")
        methods = {name: each.rows for name, each in {"policy": evaluation, **baselines}.items()}
        plot_budget(methods, label, plots / f"{label}_budget.png")
