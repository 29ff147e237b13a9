"""Measures designs with the compiled solver."""

import logging

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import CROSSING, NOISES, STEPPED, sweep_hertz
from orchestrator_circuits.simulator import Complexes, Measured, Results
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.table import signals
from orchestrator_circuits.table.crossings import MEASURED, Request
from orchestrator_circuits.table.elimination import Workspace
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.solver import Linear, solve

_SAMPLE, _SAMPLE_SEED = 500, 12345
_BATCH = 1024
"""Designs at once, which bounds the memory for their matrices."""
_log = logging.getLogger(__name__)


class TableBench:
    """At one corner."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        description, wanted = circuit.description, circuit.description.measures
        if own := [spec.quantity for spec in description.specs.values() if spec.measure == "meas"]:
            raise NeedsNgspiceError(
                f"The spec '{own[0]}' is a .meas of {description.netlist}, which the table "
                "simulator does not run. Use simulator=ngspice, or give it another 'measure:'."
            )
        equations = self._equations = Equations(circuit)
        system = equations.system
        unroll = equations.transistors.planes is not None
        self._work = Workspace.sized(system.unknowns, len(equations.rows), unroll)
        self._request = Request(
            equations.node_row(description.output),
            equations.source_row(description.supply) if description.supply else -1,
            description.gain_at,
            float(sweep_hertz(description.gain_at, 1)[-1]),
            bool(wanted & CROSSING),
            bool(wanted & STEPPED),
        )
        if self._request.output >= system.unknowns:
            raise UserError(f"The output '{description.output}' is held by a source. Pick another.")
        self._watched = [equations.node_row(node) for node in description.watch]
        nodes = [spec.of for spec in description.specs.values() if spec.of]
        self._nodes = {node: equations.node_row(node) for node in nodes}
        self._fit_guesses()

    def simulate(self, values: Floats) -> Results:
        parts = [
            self._measure(values[at : at + _BATCH]) for at in range(0, len(values) or 1, _BATCH)
        ]
        points, measured = parts[0]
        if len(parts) > 1:
            points = np.concatenate([each for each, _ in parts])
            measured = {key: np.concatenate([each[key] for _, each in parts]) for key in measured}
        measured |= {("voltage", node): points[:, row] for node, row in self._nodes.items()}
        return Results.of(self.circuit, values, measured, points[:, self._watched])

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        hertz = sweep_hertz(self.circuit.description.gain_at)
        _, points, _, linear = self._solve(values[None], keep=True)
        if np.isnan(points).any():
            return hertz, np.full((1, len(hertz)), np.nan, np.complex128)
        return hertz, signals.sweep(linear, self._request.output, hertz)[None]

    def close(self) -> None:
        """Nothing is held but memory."""

    def _measure(self, values: Floats) -> tuple[Floats, Measured]:
        description, equations = self.circuit.description, self._equations
        wanted, output = description.measures, self._request.output
        keep = bool(wanted & {"settling_time", *NOISES})
        elements, points, columns, linear = self._solve(values, keep)
        measured: Measured = dict(zip(MEASURED, columns.T, strict=True))
        if "power" in wanted and description.supply:
            volts = elements[:, equations.levels[description.supply]]
            measured["power"] = np.abs(volts) * measured["supply_current"]
        if wanted & NOISES:
            noise = signals.output_noise(equations, linear, elements, points, output)
            measured["output_noise"] = np.where(np.isnan(points[:, 0]), np.nan, noise)
        if "settling_time" in wanted:
            band, within = measured["bandwidth"], description.settle_within
            measured["settling_time"] = signals.settling_time(linear, output, band, within)
        return points, measured

    def _fit_guesses(self) -> None:
        """Fit the operating points of a fixed sample as a plane over the parameters' logarithms.

        Newton's method then starts near, yet from a point that depends on the design alone.
        """
        grid, system = self.circuit.grid, self._equations.system
        self._slopes = np.zeros((len(grid.names), system.unknowns))
        self._offsets = np.zeros(system.unknowns)
        self._offsets[: system.nodes] = self._equations.middle_volts
        self._range = self._offsets, self._offsets
        sample = grid.values(grid.random(np.random.default_rng(_SAMPLE_SEED), _SAMPLE))
        points = self._solve(sample, keep=False)[1][:, : system.unknowns]
        if (solved := np.isfinite(points).all(axis=1)).any():
            logs = np.column_stack([np.log(sample), np.ones(_SAMPLE)])
            plane = np.linalg.lstsq(logs[solved], points[solved])[0]
            self._slopes, self._offsets = plane[:-1], plane[-1]
            self._range = points[solved].min(axis=0), points[solved].max(axis=0)
        else:
            _log.warning(
                "None of %d random designs of %s has an operating point. Check that each node has "
                "a DC path to ground, or try simulator=ngspice.",
                *(_SAMPLE, self.circuit.description.netlist),
            )

    def _guesses(self, values: Floats) -> Floats:
        # Not a matrix product, whose rounding may change with the size of the batch.
        guesses: Floats = np.einsum("dp,pu->du", np.log(values), self._slopes) + self._offsets
        return np.ascontiguousarray(guesses.clip(*self._range))

    def _solve(self, values: Floats, keep: bool) -> tuple[Floats, Floats, Floats, Linear]:
        """Element values, operating points, the `MEASURED` and, to `keep`, matrices."""
        equations = self._equations
        elements = equations.element_values(values)
        points = np.empty((len(values), len(equations.rows)))
        measured = np.full((len(values), len(MEASURED)), np.nan)
        linear = Linear.sized(len(values) if keep else 0, equations.system.unknowns)
        tables = equations.transistors.planes, equations.transistors.volumes
        inputs = self._work, self._request, elements, self._guesses(values)
        solve(equations.system, *tables, *inputs, points, measured, linear)
        return elements, points, measured, linear
