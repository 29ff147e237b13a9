"""The simulator role of the circuits domain, and the two that `simulator=` selects."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from orchestrator_circuits.area import gate_area
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import Measure
from orchestrator_circuits.spice.elements import NeedsNgspiceError

Complexes = NDArray[np.complex128]
Measured = dict[Measure | Literal["damping"] | tuple[Measure, str], Floats]
"""A value per design for each measure; a voltage is keyed with its node too."""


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
    damping: Floats | None = None
    """The least damping ratio of any pole at any corner, if the circuit `is_judged`."""

    @classmethod
    def of(
        cls, circuit: Circuit, values: Floats, measured: Measured, voltages: Floats
    ) -> "Results":
        """At one corner. It adds the measures that follow from the others."""
        wanted = circuit.description.measures
        measured = measured | {"transimpedance": measured["gain"]}
        if "area" in wanted:
            measured["area"] = gate_area(circuit, values)
        if "input_noise" in wanted and not circuit.is_amplifier:
            with np.errstate(all="ignore"):
                measured["input_noise"] = measured["output_noise"] / measured["gain"]
        columns = [
            measured[(spec.measure, spec.of) if spec.of else spec.measure]
            for spec in circuit.description.specs.values()
        ]
        specs = np.stack(columns, axis=1) if columns else np.empty((len(values), 0))
        specs[np.isinf(specs)] = np.nan
        return cls(specs, voltages, measured["supply_current"], (), measured.get("damping"))

    @property
    def by_corner(self) -> Floats:
        """`[design, corner, spec]`."""
        return np.stack(self.corner_specs or [self.specs], axis=1)

    @property
    def is_unstable(self) -> bool:
        """Whether the first design is."""
        return self.damping is not None and bool(self.damping[0] <= 0)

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
        dampings = [each.damping for each in results if each.damping is not None]
        damping = np.min(dampings, axis=0) if dampings else None
        return Results(worst, results[0].voltages, current, specs, damping)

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
        return self.open_for(circuit, None)

    def open_for(self, circuit: Circuit, only: Floats | None) -> Bench:
        """With `only`, one design's values, it makes just the tables for that design."""
        from orchestrator_circuits.table.bench import TableBench

        if circuit.is_random:
            raise NeedsNgspiceError(
                "The circuit's file has 'mismatch: true', and the tables hold one nominal device. "
                "Use simulator=ngspice, or remove the key."
            )
        if len(circuit.ngspice_only) == len(circuit.specs):
            return NgspiceSimulator().open_bench(circuit)
        return NgspiceSimulator().open_beside(circuit, lambda one: TableBench(one, only))


@dataclass(frozen=True)
class NgspiceSimulator:
    """`simulator=ngspice`: libngspice in a worker process."""

    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """A simulation that takes longer counts as failed, and its worker is replaced. By default, 20
    times what the start design took, and at least 10."""
    recycle_after: Annotated[int, Field(ge=1)] = 5000
    """Simulations per worker. ngspice leaks a little memory in each."""

    def open_bench(self, circuit: Circuit) -> Bench:
        from orchestrator_circuits.ngspice.bench import NgspiceBench

        return self.open_beside(
            circuit, lambda one: NgspiceBench(one, self.timeout_seconds, self.recycle_after)
        )

    def open_beside(self, circuit: Circuit, open_rest: Callable[[Circuit], Bench] | None) -> Bench:
        """It runs the testbenches, if there are any, and leaves the rest to another bench."""
        if open_rest and not circuit.ngspice_only:
            return _at_every_corner(circuit, open_rest)
        from orchestrator_circuits.ngspice.testbenches import ScriptedBench

        limits = self.timeout_seconds, self.recycle_after
        return _at_every_corner(circuit, lambda one: ScriptedBench(one, open_rest, *limits))
