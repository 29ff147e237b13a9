"""The sizing tasks: `env=circuit` for a user's file, and the circuits of the library."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from orchestrator import Case, UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit import LIBRARY, Circuit, load_circuit
from orchestrator_circuits.keeping import Keeper
from orchestrator_circuits.sheets.cases import read_spec_file
from orchestrator_circuits.simulator import CircuitSimulator
from orchestrator_circuits.sizing_task import SizingTask
from orchestrator_circuits.spice.statements import run_inputs

Builtin = Literal["opamp", "ota", "tia"]
_log = logging.getLogger(__name__)


@dataclass
class CircuitTask(SizingTask):
    """Size a circuit until it meets a target spec. See docs/own_circuits.md."""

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
        super().__post_init__()
        if self.pvt and self.corners:
            raise UserError("env.pvt=true and env.corners both give corners. Set env.pvt=false.")
        known = self.circuit.description.sets
        self.sets = self.sets or list(known)
        for name in self.sets:
            if name not in known:
                raise unknown("spec set", name, known)

    @cached_property
    def circuit(self) -> Circuit:
        if self.file is None and self.builtin is None:
            raise UserError("env=circuit needs env.file=FILE.yaml. See docs/own_circuits.md.")
        return load_circuit(
            self.file or LIBRARY / f"{self.builtin}.yaml",
            self.models,
            process=self.process,
            corners=LIBRARY / "pvt.yaml" if self.pvt else self.corners,
            parasitics=self.parasitics,
            devices={key: name for key in ("nmos", "pmos") if (name := getattr(self, key))},
        )

    @property
    def keeps_designs(self) -> bool:
        return super().keeps_designs or self.file is not None

    @property
    def is_kept(self) -> bool:
        """Whether its files are a run's copies."""
        return any(run_inputs(path) for path in (self.file, self.models, self.parasitics) if path)

    def check_against_ngspice(self, simulator: CircuitSimulator) -> None:
        """The tests do this for the library's circuits."""
        from orchestrator_circuits.cross_check import cross_check

        if self.cross_check and (self.file or self.models or self.parasitics):
            cross_check(self.circuit, simulator)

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

    def keep_files(self, folder: Path) -> None:
        super().keep_files(folder)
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


@dataclass
class OpampTask(CircuitTask):
    """The two-stage op-amp. See docs/circuits.md."""

    builtin: Builtin | None = "opamp"
    """The circuit of the library to size if there is no `file`."""
