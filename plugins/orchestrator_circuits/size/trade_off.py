"""Designs for several values of one spec, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.figures import amount, engineering, percent
from orchestrator_circuits.size.procedure import COST_NAMES, Least, cost_of, price
from orchestrator_circuits.size.report import Table
from orchestrator_circuits.size.sizing import Sizing


@dataclass(frozen=True)
class TradeOff:
    points: Sequence[Sizing]
    """In the order that the user gave."""
    least: Least

    @cached_property
    def columns(self) -> list[int]:
        """The columns of the spec that varies: one, or both ends of a range."""
        return np.flatnonzero(np.ptp([each.targets for each in self.points], axis=0)).tolist()

    @property
    def spec(self) -> Spec:
        return list(self.points[0].circuit.description.specs.values())[self.columns[0]]

    @property
    def cost_name(self) -> str:
        return COST_NAMES[self.least]

    @cached_property
    def costs(self) -> Floats:
        """Each point's cost at its worst corner, from the last simulator that measured it."""
        cost = cost_of(self.points[0].circuit, self.least)
        return np.array([cost(each.values[None], each.results)[0] for each in self.points])

    def label(self, point: Sizing) -> str:
        return " to ".join(amount(self.spec, point.targets[column]) for column in self.columns)

    def table(self) -> Table:
        circuit, has_yield, rows = self.points[0].circuit, self.points[0].goal is not None, []
        specs = list(circuit.description.specs.values())
        for number, (point, cost) in enumerate(zip(self.points, self.costs, strict=True), 1):
            is_missed = point.miss or point.misses_yield
            state = "verified" if point.is_verified else "MISSED" if is_missed else "NOT VERIFIED"
            row = [str(number), self.label(point), price(self.least, cost), state]
            row += [percent(point.draws.yield_) if point.draws else "-"] * has_yield
            rows.append([*row, *map(amount, specs, point.results.specs[0])])
        header = ["point", f"target {self.spec.quantity}", self.cost_name, ""]
        return Table([*header, *["yield"] * has_yield, *circuit.specs], rows)

    def sizes(self) -> Table:
        names = self.points[0].circuit.grid.names
        columns = zip(names, *(each.values for each in self.points), strict=True)
        rows = [[name, *map(engineering, values)] for name, *values in columns]
        return Table(["parameter", *(f"point {n + 1}" for n in range(len(self.points)))], rows)
