"""Measures designs with the compiled solver."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import threads
from orchestrator_circuits.circuit import amplifier
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import (
    CROSSING,
    NOISES,
    REJECTIONS,
    STEPPED,
    decades_below,
    sweep_hertz,
)
from orchestrator_circuits.circuit.mosfets import mosfets
from orchestrator_circuits.circuit.simulator import Complexes, Measured, Results
from orchestrator_circuits.circuit.stability import (
    ANY_HERTZ,
    Loops,
    earlier_crossings,
    stable_margins,
)
from orchestrator_circuits.table import signals
from orchestrator_circuits.table.biases import traits_at
from orchestrator_circuits.table.crossings import MEASURED, Request
from orchestrator_circuits.table.elimination import Workspace
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.packing import Volumes
from orchestrator_circuits.table.solver import Linear, solve

_SAMPLE, _SAMPLE_SEED = 500, 12345
_BATCH = 1024
"""Designs at once, which bounds the memory for their matrices."""
_LEAST_SHARE = 200
"""The transistors times designs that are worth a thread of their own."""
_LEAST_DESIGNS = 200
"""The same in designs, for a circuit on the quicker tables of two voltages."""
_log = logging.getLogger(__name__)


class _Memory(NamedTuple):
    """What one thread works in."""

    work: Workspace
    volumes: Volumes | None


class Batch(NamedTuple):
    """A row per simulation."""

    values: Floats
    starts: Floats | None = None
    """The operating points that Newton's method starts from, if some are known."""
    moves: Floats | None = None
    """What mismatch does to each of the equations' `moved`."""

    def split(self, count: int) -> list["Batch"]:
        parts = ([None] * count if x is None else np.array_split(x, count) for x in self)
        return [self] if count == 1 else [Batch(*each) for each in zip(*parts, strict=True)]


class TableBench:
    """At one corner."""

    def __init__(self, circuit: Circuit, random: Circuit | None = None) -> None:
        """`random` is the same circuit with its mismatch on, for `deviations`."""
        self.circuit = circuit
        description, wanted = circuit.description, circuit.description.measures
        equations = self.equations = Equations(circuit, random)
        system, volumes = equations.system, equations.transistors.volumes
        self._memories = [
            _Memory(
                Workspace.sized(system.unknowns, len(equations.rows), unroll=volumes is None),
                volumes and volumes.for_another_thread(),
            )
            for _ in range(threads())
        ]
        self._request = Request(
            equations.node_row(description.output) if description.output else -1,
            equations.source_row(description.supply) if description.supply else -1,
            description.gain_at,
            float(sweep_hertz(description.gain_at, 1)[-1]),
            decades_below(description.gain_at) if wanted & CROSSING else 0,
            bool(wanted & CROSSING),
            bool(wanted & STEPPED),
        )
        if self._request.output >= system.unknowns:
            raise UserError(f"The output '{description.output}' is held by a source. Pick another.")
        self._watched = [equations.node_row(node) for node in description.watch]
        nodes = [spec.of for spec in description.specs.values() if spec.of]
        self._nodes = {node: equations.node_row(node) for node in nodes}
        self._parts = self._parts_of_mosfets() if "saturation" in wanted else []
        self._fit_guesses()

    def simulate(self, values: Floats) -> Results:
        return self.simulate_batch(Batch(values))

    def simulate_batch(self, batch: Batch) -> Results:
        values, volumes = batch.values, self._memories[0].volumes
        worth = len(values) * len(volumes.transistors) // _LEAST_SHARE if volumes else 0
        worth = max(worth, len(values) // _LEAST_DESIGNS)
        if (count := min(len(self._memories), worth, len(values))) > 1:
            own, *others = zip(batch.split(count), self._memories, strict=False)
            futures = [_pool().submit(self._measure_all, *share) for share in others]
            parts = self._measure_all(*own)
            for future, share in zip(futures, others, strict=True):
                # If a thread has not begun its share yet, doing it here is quicker than waiting.
                parts += self._measure_all(*share) if future.cancel() else future.result()
        else:
            parts = self._measure_all(batch, self._memories[0])
        points, measured = parts[0]
        if len(parts) > 1:
            points = np.concatenate([each for each, _ in parts])
            measured = {key: np.concatenate([each[key] for _, each in parts]) for key in measured}
        measured |= {("voltage", node): points[:, row] for node, row in self._nodes.items()}
        return Results.of(self.circuit, values, measured, points[:, self._watched])

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        hertz = sweep_hertz(self.circuit.description.gain_at)
        _, points, _, linear = self._solve(Batch(values[None]), self._memories[0], keep=True)
        if np.isnan(points).any():
            return hertz, np.full((1, len(hertz)), np.nan, np.complex128)
        return hertz, signals.sweep(linear, self._request.output, hertz)[None]

    def deviations(self, values: Floats) -> tuple[Floats, Floats]:
        """Each design's operating point, and there the deviation of each of the `moved`."""
        memory = self._memories[0]
        assert memory.volumes is not None
        elements, points, *_ = self._solve(Batch(values), memory, keep=False)
        logarithms = traits_at(memory.volumes, elements, points)[1]
        return points, self.equations.deviations(values, logarithms)

    def close(self) -> None:
        """Nothing is held but memory."""

    def _parts_of_mosfets(self) -> list[list[int]]:
        """For each of the circuit's `mosfets`, the transistors of the tables that stand for it."""
        names = [f"{part.element.name}." for part in self.equations.transistors.parts]
        return [
            [index for index, name in enumerate(names) if f"{device.flat}.".startswith(name)]
            for device in mosfets(self.circuit)
        ]

    def _measure_all(self, batch: Batch, memory: _Memory) -> list[tuple[Floats, Measured]]:
        parts = batch.split(-(-len(batch.values) // _BATCH) or 1)
        return [self._measure(each, memory) for each in parts]

    def _measure(self, batch: Batch, memory: _Memory) -> tuple[Floats, Measured]:
        circuit, equations = self.circuit, self.equations
        description, output = circuit.description, self._request.output
        wanted = description.measures
        keep = circuit.needs_poles or bool(wanted & {"settling_time", *NOISES, *REJECTIONS})
        elements, points, columns, linear = self._solve(batch, memory, keep)
        measured: Measured = dict(zip(MEASURED, columns.T, strict=False))
        if circuit.needs_poles and wanted & STEPPED:
            self._check_bandwidth(measured, linear, signs=columns[:, -1])
        if "power" in wanted and description.supply:
            volts = elements[:, equations.levels[description.supply]]
            measured["power"] = np.abs(volts) * measured["supply_current"]
        if wanted & NOISES:
            noise = signals.output_noise(
                equations, memory.volumes, linear, elements, points, output
            )
            measured["output_noise"] = noise[0]
            if circuit.is_amplifier:
                measured["input_noise"] = noise[1]
        if self._parts and memory.volumes:
            spare = traits_at(memory.volumes, elements, points)[0]
            least = [np.fmin.reduce(spare[:, each], axis=1, initial=np.nan) for each in self._parts]
            measured["saturation"] = np.stack(least, axis=1)
        if "settling_time" in wanted:
            band, within = measured["bandwidth"], description.settle_within
            measured["settling_time"] = signals.settling_time(linear, output, band, within)
        if circuit.needs_poles and wanted & CROSSING:
            self._check_stability(measured, linear, signs=columns[:, -1])
        if circuit.is_amplifier:
            common_mode = elements[:, equations.levels[amplifier.PLUS]]
            measured["offset"] = np.abs(points[:, output] - common_mode)
        for measure in wanted & REJECTIONS:
            rows = map(equations.source_row, amplifier.DISTURBED[measure])
            pinned = [row - equations.system.unknowns for row in rows]
            leak = signals.gain_from(linear, pinned, output, description.gain_at)
            with np.errstate(all="ignore"):
                measured[measure] = measured["gain"] / leak
        return points, measured

    def _first_crossings(
        self, linear: Linear, scales: Floats, found: Floats
    ) -> tuple[Loops, Floats]:
        """Where each gain times its scale first falls below 1, given where it was `found` to."""
        output, hertz = self._request.output, np.nan_to_num(found, nan=ANY_HERTZ)
        loops = signals.loops(linear, output, 2 * np.pi * hertz, scales)
        earlier, dips = earlier_crossings(loops, self._request.first_hertz, found)
        # Far from the crossing the poles are inexact, so solve the equations to confirm each dip.
        if (has_dip := np.isfinite(dips)).any():
            gains = signals.gains_at(linear.of(has_dip), output, dips[has_dip])
            has_dip[has_dip] = gains * np.abs(scales[has_dip]) < 1
        return loops, np.where(has_dip, earlier, found)

    def _check_bandwidth(self, measured: Measured, linear: Linear, signs: Floats) -> None:
        rows, found = measured["gain"] > 0, measured["bandwidth"]
        scales = np.sqrt(2) * signs[rows] / measured["gain"][rows]
        found[rows] = self._first_crossings(linear.of(rows), scales, found[rows])[1]

    def _check_stability(self, measured: Measured, linear: Linear, signs: Floats) -> None:
        """Add the gain margin and the damping. An unstable design loses its phase margin."""
        rows, crossings = measured["gain"] >= 1, measured["unity_gain_frequency"]
        signs = np.ones(rows.sum()) if self.circuit.is_amplifier else signs[rows]
        loops, first = self._first_crossings(linear.of(rows), signs, found := crossings[rows])
        crossings[rows] = first
        if self.circuit.reports_stability:
            verdicts, margins = np.full((3, len(rows)), np.nan), measured["phase_margin"][rows]
            verdicts[:, rows] = stable_margins(
                loops, margins, self._request.first_hertz, first != found
            )
            verdicts[:, np.isnan(crossings)] = np.nan
            measured["phase_margin"], measured["gain_margin"], measured["damping"] = verdicts

    def _fit_guesses(self) -> None:
        """Fit the operating points of a fixed sample as a plane over the parameters' logarithms.

        Newton's method then starts near, yet from a point that depends on the design alone.
        """
        grid, system = self.circuit.grid, self.equations.system
        self._slopes = np.zeros((len(grid.names), system.unknowns))
        self._offsets = np.zeros(system.unknowns)
        self._offsets[: system.nodes] = self.equations.middle_volts
        self._range = self._offsets, self._offsets
        if self.circuit.only_design is not None:
            return
        sample = grid.values(grid.random(np.random.default_rng(_SAMPLE_SEED), _SAMPLE))
        points = self._solve(Batch(sample), self._memories[0], keep=False)[1][:, : system.unknowns]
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

    def _solve(
        self, batch: Batch, memory: _Memory, keep: bool
    ) -> tuple[Floats, Floats, Floats, Linear]:
        """Element values, operating points, the `MEASURED` and the gain's sign, and matrices."""
        equations, values = self.equations, batch.values
        elements = equations.element_values(values, batch.moves)
        points = np.empty((len(values), len(equations.rows)))
        measured = np.full((len(values), len(MEASURED) + 1), np.nan)
        linear = Linear.sized(len(values) if keep else 0, equations.system)
        tables = equations.transistors.planes, memory.volumes
        guesses = self._guesses(values)
        if batch.starts is not None:
            starts = batch.starts[:, : equations.system.unknowns]
            guesses = np.where(np.isnan(starts), guesses, starts)
        if equations.holds:
            # As in ngspice, the circuit first settles with its `.nodeset` nodes held.
            inputs = memory.work, self._request._replace(output=-1), elements, guesses
            solve(equations.system, *tables, *inputs, points, measured.copy(), linear)
            held = points[:, : equations.system.unknowns]
            guesses = np.where(np.isnan(held), guesses, held)
            elements[:, equations.holds] = 0
        inputs = memory.work, self._request, elements, guesses
        solve(equations.system, *tables, *inputs, points, measured, linear)
        return elements, points, measured, linear


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads())
