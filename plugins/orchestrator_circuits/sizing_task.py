"""What every sizing task shares: its env, its scores and its baselines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from orchestrator import Case, Episode, Outcome, Task, UserError
from orchestrator_circuits.circuit import Circuit
from orchestrator_circuits.description import Hints
from orchestrator_circuits.margins import TOLERANCE
from orchestrator_circuits.simulator import CircuitSimulator

if TYPE_CHECKING:
    from orchestrator_circuits.env import Formulation, SizingEnv
    from orchestrator_circuits.survey import Families

DEFAULT_HORIZON = 30
Rival = Literal["nearest_neighbour", "random_search", "genetic_algorithm", "cma_es"]


@dataclass
class SizingTask(Task):
    """A subclass gives the circuit, the names of its sets, and the cases."""

    sets: list[str] = field(default_factory=list)
    """The spec sets to train on and to report."""
    formulation: Literal["log_moves", "families", "autockt"] = "log_moves"
    """What the agent sees and does. `families` needs no hints."""
    hints: bool = True
    """Whether `log_moves` uses what the circuit's file says about its topology."""
    survey_budget: Annotated[int, Field(ge=1000, le=10_000_000)] = 300_000
    """The simulations that find the `families`, before training."""
    family_count: Annotated[int, Field(ge=1, le=16)] = 2
    """How many families the survey fits. The policy tries each for 8 simulations."""
    families: Path | None = None
    """A run's folder or its `families.json`, in place of a new survey. A new run sets this."""
    replay_missed: Annotated[float, Field(ge=0, le=0.95)] = 0.0
    """The chance that training repeats a target which it has just missed."""
    rivals: list[Rival] = field(default_factory=list)
    """Baselines to score beside the best fixed design."""
    rival_budget: Annotated[int, Field(ge=1, le=1_000_000)] = 2000
    """The simulations after which a search gives a case up."""
    rival_seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the searches among the `rivals`."""
    designs_seen: Path | None = None
    """Where training keeps its designs, for `size` and `nearest_neighbour`. A new run sets this."""

    def __post_init__(self) -> None:
        if self.families and self.formulation != "families":
            raise UserError(
                f"env.families is read only by env.formulation=families, not {self.formulation}. "
                "Add that, or leave the file out."
            )

    @cached_property
    def circuit(self) -> Circuit:
        raise NotImplementedError

    @property
    def horizon(self) -> int:
        return self.wrappers.max_episode_steps or DEFAULT_HORIZON

    @property
    def keeps_designs(self) -> bool:
        return "nearest_neighbour" in self.rivals

    def checked_simulator(self) -> CircuitSimulator:
        if not isinstance(self.simulator, CircuitSimulator):
            given = "none" if self.simulator is None else type(self.simulator).__name__
            raise UserError(
                f"This env needs a circuit simulator and was given {given}. "
                "Use simulator=table or simulator=ngspice."
            )
        return self.simulator

    def make_env(self, copies: int) -> SizingEnv:
        from orchestrator_circuits.designs_seen import DesignLog
        from orchestrator_circuits.env import SizingEnv

        simulator, formulation = self.checked_simulator(), self._formulation()
        log = DesignLog(self.designs_seen) if self.designs_seen else None
        settings = self.sets, self.horizon, log, self.replay_missed
        return SizingEnv(copies, self.circuit, simulator, formulation, *settings)

    def keep_files(self, folder: Path) -> None:
        if self.formulation == "families":
            self.families = self._families().write(folder, self.circuit)
        self.designs_seen = folder / "seen" if self.keeps_designs else None

    def score(self, episode: Episode) -> Outcome:
        circuit, info = self.circuit, episode.info
        details = {key: value for key, value in episode.case.items() if key.startswith("target_")}
        details |= {name: float(info[name]) for name in circuit.specs}
        # A point of the grid is a sum, which would show as 3.0000000000000003e-13.
        details |= {name: float(f"{info[name]:.12g}") for name in circuit.grid.names}
        counted = metrics(circuit, float(info["shortfall"]), float(info["simulations"]))
        return Outcome(counted | {"failed_simulations": float(info["failed_simulations"])}, details)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        from orchestrator_circuits.baselines import run_baselines

        return run_baselines(self, set_name, cases)

    def _formulation(self) -> Formulation:
        from orchestrator_circuits.formulations import AutoCkt, FamilyMoves, LogMoves

        circuit = self.circuit
        if self.formulation == "autockt":
            return AutoCkt(circuit)
        if self.formulation == "families":
            return FamilyMoves(circuit, self._families())
        return LogMoves(circuit, circuit.description.hints if self.hints else Hints())

    def _families(self) -> Families:
        from orchestrator_circuits.survey import Families, survey

        if self.families:
            return Families.read(self.families, self.circuit)
        simulator = self.checked_simulator()
        return survey(self.circuit, self.sets, simulator, self.survey_budget, self.family_count)


def metrics(circuit: Circuit, miss: float, simulations: float) -> dict[str, float]:
    corners = len(circuit.corners)
    return {
        "success": float(miss == 0),
        "success_tolerant": float(miss <= TOLERANCE),
        "simulations": simulations,
        **({"corner_simulations": simulations * corners} if corners > 1 else {}),
    }
