"""The sizing tasks: `env=opamp` and `env=opamp_autockt`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from orchestrator import Case, Episode, Outcome, Task, UserError
from orchestrator.errors import unknown
from orchestrator_circuits.circuit import LIBRARY, Circuit, Hints, load_circuit
from orchestrator_circuits.margins import TOLERANCE, shortfall
from orchestrator_circuits.simulator import CircuitSimulator
from orchestrator_circuits.spec_files import read_spec_file

if TYPE_CHECKING:
    from orchestrator_circuits.env import SizingEnv

DEFAULT_HORIZON = 30


@dataclass
class OpampTask(Task):
    """Size the two-stage op-amp until it meets a target spec. See docs/circuits.md."""

    models: Path | None = None
    """A SPICE model card that defines `nmos` and `pmos`, in place of the generic one."""
    sets: Annotated[list[str], Field(min_length=1)] = field(
        default_factory=lambda: ["autockt", "frontier"]
    )
    """The spec sets to train on and to report."""
    formulation: Literal["log_moves", "autockt"] = "log_moves"
    hints: bool = True
    """Whether `log_moves` uses what the circuit's file says about its topology."""

    def __post_init__(self) -> None:
        known = self.circuit.description.sets
        for name in self.sets:
            if name not in known:
                raise unknown("spec set", name, known)

    @cached_property
    def circuit(self) -> Circuit:
        return load_circuit(LIBRARY / "opamp.yaml", self.models and Path(self.models))

    def make_env(self, copies: int) -> SizingEnv:
        from orchestrator_circuits.env import SizingEnv
        from orchestrator_circuits.formulations import AutoCkt, LogMoves

        circuit = self.circuit
        hints = circuit.description.hints if self.hints else Hints()
        formulation = (
            AutoCkt(circuit) if self.formulation == "autockt" else LogMoves(circuit, hints)
        )
        horizon = self.wrappers.max_episode_steps or DEFAULT_HORIZON
        return SizingEnv(copies, circuit, self._simulator(), formulation, self.sets, horizon)

    def cases(self, split: str, count: int) -> dict[str, list[Case]]:
        from orchestrator_circuits.spec_sets import split_targets

        keys = [f"target_{name}" for name in self.circuit.specs]
        return {
            name: [
                dict(zip(keys, row, strict=True))
                for row in split_targets(self.circuit, name, split, count).tolist()
            ]
            for name in self.sets
        }

    def read_cases(self, path: Path) -> list[Case]:
        return read_spec_file(path, self.circuit.description.specs)

    def score(self, episode: Episode) -> Outcome:
        circuit, info = self.circuit, episode.info
        details = {f"target_{name}": episode.case[f"target_{name}"] for name in circuit.specs}
        details |= {name: float(info[name]) for name in circuit.specs + circuit.grid.names}
        metrics = _metrics(float(info["shortfall"]), float(info["simulations"]))
        return Outcome(metrics | {"failed_simulations": float(info["failed_simulations"])}, details)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        from orchestrator_circuits.env import case_targets
        from orchestrator_circuits.spec_sets import best_fixed_design

        circuit = self.circuit
        # A user's file has no training cases of its own, so the agent's are used.
        names = [set_name] if set_name in circuit.description.sets else self.sets
        design = best_fixed_design(circuit, names)
        with closing(self._simulator().open_bench(circuit)) as bench:
            specs = bench.simulate(circuit.grid.values(design[None])).specs
        misses = shortfall(specs, case_targets(circuit, cases), circuit.signs)
        return {"best_fixed_design": [Outcome(_metrics(miss, 1.0)) for miss in misses]}

    def _simulator(self) -> CircuitSimulator:
        if not isinstance(self.simulator, CircuitSimulator):
            given = "none" if self.simulator is None else type(self.simulator).__name__
            raise UserError(
                f"This env needs a circuit simulator and was given {given}. "
                "Use simulator=table or simulator=ngspice."
            )
        return self.simulator


def _metrics(miss: float, simulations: float) -> dict[str, float]:
    return {
        "success": float(miss == 0),
        "success_tolerant": float(miss <= TOLERANCE),
        "simulations": simulations,
    }
