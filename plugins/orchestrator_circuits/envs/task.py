"""The sizing tasks: `env=circuit` for a user's file, and the circuits of the library."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from orchestrator import Case, Episode, Evaluation, Outcome, Task, UserError
from orchestrator.toolkit.support import unknown, warn_once
from orchestrator_circuits.baselines.designs_seen import DesignLog
from orchestrator_circuits.circuit.circuit import LIBRARY, Circuit
from orchestrator_circuits.circuit.description import Hints
from orchestrator_circuits.circuit.keeping import Keeper
from orchestrator_circuits.circuit.loading import Variation, load_circuit, warn_if_silenced
from orchestrator_circuits.circuit.simulator import CircuitSimulator
from orchestrator_circuits.envs.families import Families
from orchestrator_circuits.ngspice.cross_check import cross_check
from orchestrator_circuits.specs.margins import metrics
from orchestrator_circuits.specs.sheets.cases import read_spec_file
from orchestrator_circuits.spice.statements import run_inputs

if TYPE_CHECKING:
    from orchestrator_circuits.envs.env import Formulation, SizingEnv

DEFAULT_HORIZON = 30
Rival = Literal["nearest_neighbour", "random_search", "genetic_algorithm", "cma_es"]
Builtin = Literal["opamp", "ota", "tia"]
_log = logging.getLogger(__name__)


@dataclass
class CircuitTask(Task):
    """Size a circuit until it meets a target spec. See docs/own_circuits.md."""

    shaping_keys = ("formulation", "hints", "families")

    sets: list[str] = field(default_factory=list)
    """The spec sets to train on and to report."""
    formulation: Literal["log_moves", "families", "autockt"] = "log_moves"
    """What the agent sees and does. PPO's presets choose `families`, which needs no hints."""
    hints: bool = True
    """Whether `log_moves` uses what the circuit's file says about its topology."""
    survey_budget: Annotated[int, Field(ge=1000, le=10_000_000)] = 300_000
    """The simulations that find the `families`, before training."""
    family_count: Annotated[int, Field(ge=1, le=64)] = 24
    """How many families the survey fits. The policy tries the likeliest for its target first."""
    families: Path | None = None
    """A run's folder or its `families.json`, in place of a new survey. A new run sets this."""
    survey_again: bool = True
    """Whether a new run surveys its circuit anew, if the `families` were found on another one."""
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
    file: Path | None = None
    """The circuit's YAML file."""
    builtin: Builtin | None = None
    """The circuit of the library to size if there is no `file`."""
    models: Path | None = None
    """A SPICE model card, in place of the circuit's own."""
    process: str | None = None
    """The `.lib` section of the card, for the corners that name none."""
    nmos: str | None = None
    """The card's name for the model that the netlist calls `nmos`."""
    pmos: str | None = None
    """The card's name for the model that the netlist calls `pmos`."""
    corners: Path | None = None
    """A YAML file with a `corners:` list, in place of the circuit's own."""
    pvt: bool = False
    """Whether to use the library's nine corners."""
    parasitics: Path | None = None
    """SPICE lines to add to the netlist."""
    cross_check: bool = True
    """Whether to compare your circuit with plain ngspice before training or searching."""

    def __post_init__(self) -> None:
        if self.families and self.formulation != "families":
            raise UserError(
                f"env.families is read only by env.formulation=families, not {self.formulation}. "
                "Add that, or leave the file out."
            )
        if self.pvt and self.corners:
            raise UserError("env.pvt=true and env.corners both give corners. Set env.pvt=false.")
        known = self.circuit.description.sets
        self.sets = self.sets or list(known)
        for name in self.sets:
            if name not in known:
                raise unknown("spec set", name, known)

    @cached_property
    def circuit(self) -> Circuit:
        return self.circuit_with(None)

    def circuit_with(self, variation: Variation | None) -> Circuit:
        """Read anew, with this random variation in place of what the circuit's file says."""
        if self.file is None and self.builtin is None:
            raise UserError("env=circuit needs env.file=FILE.yaml. See docs/own_circuits.md.")
        return load_circuit(
            self.file or LIBRARY / f"{self.builtin}.yaml",
            self.models,
            process=self.process,
            corners=LIBRARY / "pvt.yaml" if self.pvt else self.corners,
            parasitics=self.parasitics,
            devices={key: name for key in ("nmos", "pmos") if (name := getattr(self, key))},
            variation=variation,
        )

    @property
    def horizon(self) -> int:
        return self.wrappers.max_episode_steps or DEFAULT_HORIZON

    def checked_simulator(self) -> CircuitSimulator:
        if not isinstance(self.simulator, CircuitSimulator):
            given = "none" if self.simulator is None else type(self.simulator).__name__
            raise UserError(
                f"This env needs a circuit simulator and was given {given}. "
                "Use simulator=table or simulator=ngspice."
            )
        return self.simulator

    def make_env(self, copies: int) -> SizingEnv:
        from orchestrator_circuits.envs.env import SizingEnv

        simulator, formulation = self.checked_simulator(), self._formulation()
        log = DesignLog(self.designs_seen) if self.designs_seen else None
        settings = self.sets, self.horizon, log, self.replay_missed
        return SizingEnv(copies, self.circuit, simulator, formulation, *settings)

    def score(self, episode: Episode) -> Outcome:
        circuit, info = self.circuit, episode.info
        details = {key: value for key, value in episode.case.items() if key.startswith("target_")}
        details |= {name: float(info[name]) for name in circuit.specs}
        # A point of the grid is a sum, which would show as 3.0000000000000003e-13.
        details |= {name: float(f"{info[name]:.12g}") for name in circuit.grid.names}
        counted = metrics(circuit, float(info["shortfall"]), float(info["simulations"]))
        return Outcome(counted | {"failed_simulations": float(info["failed_simulations"])}, details)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        from orchestrator_circuits.baselines.scoring import Rivals, run_baselines

        settings = self.rival_budget, self.rival_seed, self.designs_seen, self.horizon
        simulator, rivals = self.checked_simulator(), Rivals(self.rivals, *settings)
        return run_baselines(self.circuit, simulator, self.sets, set_name, cases, rivals)

    def check_sizing_run(self, init_from: str | None) -> None:
        """Before a run starts. `init_from` is the run whose policy it begins with."""
        if init_from and self.formulation == "families" and not self.families:
            raise UserError(
                f"train.init_from={init_from}: that policy moves along the families of its own "
                "survey, and a new survey would give others. Add env.families=FOLDER, with that "
                "run's folder."
            )
        warn_if_silenced(self.circuit)
        # A run's copies of the files were checked when that run began.
        if not any(run_inputs(path) for path in (self.file, self.models, self.parasitics) if path):
            self.check_against_ngspice(self.checked_simulator())

    def check_against_ngspice(self, simulator: CircuitSimulator) -> None:
        """The library's own circuits and card are not checked here, but by the tests."""
        if self.cross_check and (self.file or self.models or self.parasitics):
            cross_check(self.circuit, simulator)

    def cases(self, split: str, count: int) -> dict[str, list[Case]]:
        from orchestrator_circuits.specs.sets import split_targets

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

    def keep_files(self, folder: Path) -> None:
        if self.formulation == "families":
            self.families = self._families_to_train_in().write(folder, self.circuit)
        keeps_designs = self.file is not None or "nearest_neighbour" in self.rivals
        self.designs_seen = folder / "seen" if keeps_designs else None
        if names := self.circuit.ngspice_only:
            _log.info(
                "ngspice measures %s for every design, which is slow. preset=circuit_ngspice "
                "trains on fewer, and `size` needs no training.",
                ", ".join(names),
            )
        keeper = Keeper(self.circuit, folder)
        self.file = self.file and keeper.keep_circuit(self.file)
        self.corners = self.corners and keeper.keep_corners(self.corners)
        self.models = self.models and keeper.keep_deck(self.models)
        self.parasitics = self.parasitics and keeper.keep_deck(self.parasitics)

    def warn_if_changed(self) -> None:
        if self.families and self.survey_again and not self._families().suit(self.circuit):
            warn_once(
                _log,
                "The policy's families were found on another circuit, which limits its success. "
                "Add env.families=null to survey this one. That needs no training.",
            )

    def plot_sizing(self, policy: Evaluation, others: Mapping[str, Evaluation], into: Path) -> None:
        from orchestrator_circuits.envs.plots import plot_budget, plot_targets

        label = policy.label
        plot_targets(self.circuit, policy.rows, label, into / f"{label}_targets.png")
        methods = {name: each.rows for name, each in {"policy": policy, **others}.items()}
        plot_budget(methods, label, into / f"{label}_budget.png")

    def _formulation(self) -> Formulation:
        from orchestrator_circuits.envs.family_moves import FamilyMoves
        from orchestrator_circuits.envs.formulations import AutoCkt, LogMoves

        circuit = self.circuit
        if self.formulation == "autockt":
            return AutoCkt(circuit)
        if self.formulation == "families":
            return FamilyMoves(circuit, self._families())
        return LogMoves(circuit, circuit.description.hints if self.hints else Hints())

    def _survey(self, count: int) -> Families:
        from orchestrator_circuits.envs.survey import survey

        return survey(self.circuit, self.sets, self.checked_simulator(), self.survey_budget, count)

    def _families(self) -> Families:
        if self.families:
            return Families.read(self.families, self.circuit)
        return self._survey(self.family_count)

    def _families_to_train_in(self) -> Families:
        given = self._families()
        if not self.survey_again or given.suit(self.circuit):
            return given
        _log.info("The circuit has changed since its families were found, so they are found anew.")
        found = self._survey(len(given.weights))
        # Families that ignore the target give the policy other inputs.
        return found if found.specs else given


@dataclass
class OpampTask(CircuitTask):
    """The two-stage op-amp. See docs/circuits.md."""

    builtin: Builtin | None = "opamp"
    """The circuit of the library to size if there is no `file`."""
