"""Measures designs with the compiled solver."""

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import UNITS, Circuit, Floats
from orchestrator_circuits.simulator import Results
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.solver import Workspace, solve


class TableBench:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        description = circuit.description
        equations = self._equations = Equations(circuit)
        system = equations.system
        self._work = Workspace.sized(system.unknowns, len(equations.rows))
        self._output = equations.node_row(description.output)
        if self._output >= system.unknowns:
            raise UserError(f"The output '{description.output}' is held by a source. Pick another.")
        self._supply = equations.source_row(description.supply)
        self._watched = [equations.node_row(node) for node in description.watch]

        # Every solve starts from the start design's operating point: near, and always the same.
        self._guess = np.zeros(len(equations.rows))
        self._guess[: system.nodes] = equations.supply_volts / 2
        points, _ = self._solve(circuit.grid.values(circuit.grid.start[None]))
        if np.isfinite(points).all():
            self._guess = points[0]

    def simulate(self, values: Floats) -> Results:
        points, measured = self._solve(values)
        by_name = dict(zip(UNITS, measured.T, strict=True))
        return Results.of(self.circuit, by_name, points[:, self._watched])

    def close(self) -> None:
        """Nothing is held but memory."""

    def _solve(self, values: Floats) -> tuple[Floats, Floats]:
        points = np.empty((len(values), len(self._guess)))
        measured = np.full((len(values), len(UNITS)), np.nan)
        solve(
            self._equations.system,
            self._work,
            self._equations.element_values(values),
            self._guess,
            self._output,
            self._supply,
            points,
            measured,
        )
        points[np.isnan(measured[:, -1])] = np.nan
        return points, measured
