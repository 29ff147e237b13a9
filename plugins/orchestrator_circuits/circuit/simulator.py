"""What a circuit simulator must do. docs/own_circuits.md shows how to add one."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats
from orchestrator_circuits.circuit.measures import Measure
from orchestrator_circuits.circuit.mosfets import judged
from orchestrator_circuits.circuit.progress import in_parallel

Complexes = NDArray[np.complex128]
Measured = dict[Measure | Literal["damping"] | tuple[Measure, str], Floats]
"""A value per design for each measure; a voltage is keyed with its node too, and `saturation` has
a column for each of the `mosfets`."""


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
    """The least damping ratio of any pole at any corner, if the circuit `reports_stability`."""

    @classmethod
    def of(
        cls, circuit: Circuit, values: Floats, measured: Measured, voltages: Floats
    ) -> "Results":
        """The results at one corner, with the measures that follow from the `measured` ones."""
        wanted = circuit.description.measures
        measured = measured | {"transimpedance": measured["gain"]}
        if "area" in wanted:
            measured["area"] = gate_area(circuit, values)
        if "input_noise" in wanted and not circuit.is_amplifier:
            with np.errstate(all="ignore"):
                measured["input_noise"] = measured["output_noise"] / measured["gain"]
        columns = [
            measured["saturation"][:, judged(circuit, spec)].min(axis=1)
            if spec.measure == "saturation"
            else measured[(spec.measure, spec.of) if spec.of else spec.measure]
            for spec in circuit.description.specs.values()
        ]
        specs = np.stack(columns, axis=1) if columns else np.empty((len(values), 0))
        specs[np.isinf(specs)] = np.nan
        return cls(specs, voltages, measured["supply_current"], (), measured.get("damping"))

    @classmethod
    def worst(cls, parts: Sequence["Results"], signs: Floats) -> "Results":
        """From the same designs at several corners, or groups of corners."""
        specs = tuple(corner for each in parts for corner in each.corner_specs or [each.specs])
        worst = np.min(np.array(specs) * signs, axis=0) * signs
        current = np.max([each.supply_current for each in parts], axis=0)
        dampings = [each.damping for each in parts if each.damping is not None]
        damping = np.min(dampings, axis=0) if dampings else None
        return cls(worst, parts[0].voltages, current, specs, damping)

    def widened(self, columns: Flags) -> "Results":
        """With these specs in the true `columns`, and NaN in the others."""
        specs = np.full((1 + len(self.corner_specs), len(self.specs), len(columns)), np.nan)
        specs[..., columns] = self.specs, *self.corner_specs
        return replace(self, specs=specs[0], corner_specs=tuple(specs[1:]))

    @property
    def by_corner(self) -> Floats:
        """`[design, corner, spec]`."""
        return np.stack(self.corner_specs or [self.specs], axis=1)

    def worst_corners(self, signs: Floats) -> NDArray[np.intp]:
        """For each spec of the first design, the number of the corner where it is worst."""
        return np.asarray(np.nan_to_num(self.by_corner[0] * signs, nan=-np.inf).argmin(axis=0))

    @property
    def is_unstable(self) -> bool:
        """Whether the first design is unstable."""
        return self.damping is not None and bool(self.damping[0] <= 0)

    @property
    def failed(self) -> Flags:
        """The designs with no operating point, or with a spec that could not be measured."""
        return np.asarray(np.isnan(self.specs).any(axis=1))


class Bench(Protocol):
    """One circuit, ready to simulate."""

    def simulate(self, values: Floats) -> Results:
        """Measure a batch of designs, given in SI units. A row never depends on another."""

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        """One design's frequencies in Hz, and its output at each as `[corner, frequency]`."""

    def close(self) -> None: ...


@dataclass
class CornerBench:
    """A bench for each corner, or group of corners. A design is as good as its worst."""

    benches: list[Bench]
    signs: Floats

    def simulate(self, values: Floats) -> Results:
        return Results.worst([bench.simulate(values) for bench in self.benches], self.signs)

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        sweeps = [bench.response(values) for bench in self.benches]
        return sweeps[0][0], np.concatenate([outputs for _, outputs in sweeps])

    def close(self) -> None:
        for bench in self.benches:
            bench.close()


def at_every_corner(circuit: Circuit, open_one: Callable[[Circuit], Bench]) -> Bench:
    """A bench for the whole circuit, from a function that opens one for a single corner."""
    if len(circuit.corners) == 1:
        return open_one(circuit)
    with ExitStack() as stack:
        corners = (circuit.at(each) for each in range(len(circuit.corners)))
        benches = [stack.enter_context(closing(open_one(each))) for each in corners]
        stack.pop_all()
    return CornerBench(benches, circuit.signs)


@dataclass
class CornerByCorner:
    """For a few designs at many corners: a corner's bench is open only while it simulates."""

    circuit: Circuit
    open_one: Callable[[Circuit], Bench]

    def simulate(self, values: Floats) -> Results:
        def at(corner: int) -> Results:
            with closing(self.open_one(self.circuit.at(corner))) as bench:
                return bench.simulate(values)

        corners = range(len(self.circuit.corners))
        return Results.worst(in_parallel(at, corners, "corners"), self.circuit.signs)

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        with closing(at_every_corner(self.circuit, self.open_one)) as bench:
            return bench.response(values)

    def close(self) -> None:
        """Nothing stays open."""


@runtime_checkable
class CircuitSimulator(Protocol):
    """What `simulator=` selects. It may also have a `name` and `is_fast`, as read below."""

    def open_bench(self, circuit: Circuit) -> Bench:
        """Raises `UserError` if the circuit or its model card cannot be simulated."""


def name_of(simulator: CircuitSimulator) -> str:
    """What `size` and `simulate` call it."""
    return str(getattr(simulator, "name", "simulator"))


def is_fast(simulator: CircuitSimulator) -> bool:
    """Whether `size` can afford a long search on it, and then correct that with ngspice."""
    return bool(getattr(simulator, "is_fast", False))
