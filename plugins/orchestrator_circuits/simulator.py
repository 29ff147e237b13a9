"""The simulator role of the circuits domain, and the two that `simulator=` selects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from orchestrator_circuits.circuit import Circuit, Floats, Measure

LOWEST_HZ = 1.0
HIGHEST_HZ = 1e10


@dataclass(frozen=True)
class Results:
    """A row per design. What could not be measured is NaN."""

    specs: Floats
    voltages: Floats
    """The DC voltages of the circuit's `watch` nodes."""

    @classmethod
    def of(
        cls, circuit: Circuit, measured: Mapping[Measure, Floats], voltages: Floats
    ) -> "Results":
        columns = [measured[spec.measure] for spec in circuit.description.specs.values()]
        return cls(np.stack(columns, axis=1), voltages)

    @property
    def failed(self) -> NDArray[np.bool_]:
        """The designs with no operating point or no unity-gain crossing."""
        return np.asarray(np.isnan(self.specs).any(axis=1))


class Bench(Protocol):
    """One circuit, ready to simulate."""

    def simulate(self, values: Floats) -> Results:
        """Measure a batch of designs, given in SI units. A row never depends on another."""

    def close(self) -> None: ...


@runtime_checkable
class CircuitSimulator(Protocol):
    def open_bench(self, circuit: Circuit) -> Bench:
        """Raises `UserError` if the circuit or its model card cannot be simulated."""


@dataclass(frozen=True)
class TableSimulator:
    """`simulator=table`: compiled and batched, with transistors that ngspice tabulated once."""

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.table.bench import TableBench

        return TableBench(circuit)


@dataclass(frozen=True)
class NgspiceSimulator:
    """`simulator=ngspice`: libngspice in a worker process."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 10.0
    """A simulation that takes longer counts as failed, and its worker is replaced."""
    recycle_after: Annotated[int, Field(ge=1)] = 5000
    """Simulations per worker. ngspice leaks a little memory in each."""

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.ngspice.bench import NgspiceBench

        return NgspiceBench(circuit, self.timeout_seconds, self.recycle_after)
