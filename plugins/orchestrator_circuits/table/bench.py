"""Measures designs with the compiled solver."""

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import UNITS, Circuit, Floats
from orchestrator_circuits.simulator import Results
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.solver import Workspace, solve

_SAMPLE, _SAMPLE_SEED = 500, 12345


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

        self._fit_guesses()

    def simulate(self, values: Floats) -> Results:
        points, measured = self._solve(values)
        by_name = dict(zip(UNITS, measured.T, strict=True))
        return Results.of(self.circuit, by_name, points[:, self._watched])

    def close(self) -> None:
        """Nothing is held but memory."""

    def _fit_guesses(self) -> None:
        """Fit the operating points of a fixed sample as a plane over the parameters' logarithms.

        Newton's method then starts near, yet from a point that depends on the design alone.
        """
        grid, system = self.circuit.grid, self._equations.system
        self._slopes = np.zeros((len(grid.names), system.unknowns))
        self._offsets = np.zeros(system.unknowns)
        self._offsets[: system.nodes] = self._equations.supply_volts / 2
        self._range = self._offsets, self._offsets
        sample = grid.values(grid.random(np.random.default_rng(_SAMPLE_SEED), _SAMPLE))
        points = self._solve(sample)[0][:, : system.unknowns]
        if (solved := np.isfinite(points).all(axis=1)).any():
            logs = np.column_stack([np.log(sample), np.ones(_SAMPLE)])
            plane = np.linalg.lstsq(logs[solved], points[solved])[0]
            self._slopes, self._offsets = plane[:-1], plane[-1]
            self._range = points[solved].min(axis=0), points[solved].max(axis=0)

    def _guesses(self, values: Floats) -> Floats:
        # Not a matrix product, whose rounding may change with the size of the batch.
        guesses: Floats = np.einsum("dp,pu->du", np.log(values), self._slopes) + self._offsets
        return guesses.clip(*self._range)

    def _solve(self, values: Floats) -> tuple[Floats, Floats]:
        points = np.empty((len(values), len(self._equations.rows)))
        measured = np.full((len(values), len(UNITS)), np.nan)
        solve(
            self._equations.system,
            self._work,
            self._equations.element_values(values),
            self._guesses(values),
            self._output,
            self._supply,
            points,
            measured,
        )
        points[np.isnan(measured[:, -1])] = np.nan
        return points, measured
