"""The settings of `simulator=table`."""

from dataclasses import dataclass

from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.spice.elements import NeedsNgspiceError


@dataclass(frozen=True)
class TableSimulator:
    """`simulator=table`: compiled and batched, with transistors that ngspice tabulated once."""

    name = "table"
    is_fast = True

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.table.bench import TableBench

        if circuit.is_random:
            raise NeedsNgspiceError(
                "The circuit's file has 'mismatch: true', and the tables hold one nominal device. "
                "Use simulator=ngspice, or remove the key."
            )
        if len(circuit.ngspice_only) == len(circuit.specs):
            return NgspiceSimulator().open_bench(circuit)
        return NgspiceSimulator().open_beside(circuit, TableBench)
