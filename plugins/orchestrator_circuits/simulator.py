"""The simulator role of the circuits domain, and the two that `simulator=` selects."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from orchestrator_circuits.area import gate_area
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import Measure

Complexes = NDArray[np.complex128]
Measured = dict[Measure | tuple[Measure, str], Floats]
"""A value per design for each measure; a voltage or a `.meas` is keyed with its name too."""


@dataclass(frozen=True)
class Results:
    """A row per design. What could not be measured is NaN."""

    specs: Floats
    """Each at its worst corner."""
    voltages: Floats
    """The DC voltages of the circuit's `watch` nodes, at the first corner."""
    supply_current: Floats = field(default_factory=lambda: np.empty(0))
    """The highest of any corner; NaN if the circuit names no supply."""
    corner_specs: tuple[Floats, ...] = ()

    @classmethod
    def of(
        cls, circuit: Circuit, values: Floats, measured: Measured, voltages: Floats
    ) -> "Results":
        """At one corner. It adds the measures that follow from the others."""
        wanted = circuit.description.measures
        measured = measured | {"transimpedance": measured["gain"]}
        if "area" in wanted:
            measured["area"] = gate_area(circuit, values)
        if "input_noise" in wanted:
            with np.errstate(all="ignore"):
                measured["input_noise"] = measured["output_noise"] / measured["gain"]
        columns = [
            measured[(spec.measure, spec.of) if spec.of else spec.measure]
            for spec in circuit.description.specs.values()
        ]
        specs = np.stack(columns, axis=1)
        specs[np.isinf(specs)] = np.nan
        return cls(specs, voltages, measured["supply_current"])

    @property
    def by_corner(self) -> Floats:
        """`[design, corner, spec]`."""
        return np.stack(self.corner_specs or [self.specs], axis=1)

    @property
    def failed(self) -> NDArray[np.bool_]:
        """The designs with no operating point, or with a spec that could not be measured."""
        return np.asarray(np.isnan(self.specs).any(axis=1))


class Bench(Protocol):
    """One circuit, ready to simulate."""

    def simulate(self, values: Floats) -> Results:
        """Measure a batch of designs, given in SI units. A row never depends on another."""

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        """One design's frequencies in Hz, and its output at each as `[corner, frequency]`."""

    def close(self) -> None: ...


class CornerBench:
    """A bench for each corner. A design is as good as its worst."""

    def __init__(self, circuit: Circuit, open_one: Callable[[Circuit], Bench]) -> None:
        self._signs = circuit.signs
        with ExitStack() as stack:
            self.benches = [
                stack.enter_context(closing(open_one(circuit.at(corner))))
                for corner in range(len(circuit.corners))
            ]
            self._open = stack.pop_all()

    def simulate(self, values: Floats) -> Results:
        results = [bench.simulate(values) for bench in self.benches]
        specs = tuple(each.specs for each in results)
        worst = np.min(np.array(specs) * self._signs, axis=0) * self._signs
        current = np.max([each.supply_current for each in results], axis=0)
        return Results(worst, results[0].voltages, current, specs)

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        sweeps = [bench.response(values) for bench in self.benches]
        return sweeps[0][0], np.concatenate([outputs for _, outputs in sweeps])

    def close(self) -> None:
        self._open.close()


def _at_every_corner(circuit: Circuit, open_one: Callable[[Circuit], Bench]) -> Bench:
    return open_one(circuit) if len(circuit.corners) == 1 else CornerBench(circuit, open_one)


@runtime_checkable
class CircuitSimulator(Protocol):
    def open_bench(self, circuit: Circuit) -> Bench:
        """Raises `UserError` if the circuit or its model card cannot be simulated."""


@dataclass(frozen=True)
class TableSimulator:
    """`simulator=table`: compiled and batched, with transistors that ngspice tabulated once."""

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.table.bench import TableBench

        return _at_every_corner(circuit, TableBench)


@dataclass(frozen=True)
class NgspiceSimulator:
    """`simulator=ngspice`: libngspice in a worker process."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] = 10.0
    """A simulation that takes longer counts as failed, and its worker is replaced."""
    recycle_after: Annotated[int, Field(ge=1)] = 5000
    """Simulations per worker. ngspice leaks a little memory in each."""

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.ngspice.bench import NgspiceBench

        return _at_every_corner(
            circuit, lambda one: NgspiceBench(one, self.timeout_seconds, self.recycle_after)
        )
