"""The compiled solver: an operating point by Newton's method, then where the gain crosses."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table import curves
from orchestrator_circuits.table import planes as flat
from orchestrator_circuits.table import volumes as deep
from orchestrator_circuits.table.crossings import Request, measure
from orchestrator_circuits.table.elimination import Workspace, eliminate
from orchestrator_circuits.table.equations import System
from orchestrator_circuits.table.jit import compiled, entry_point, inlined, source_checksum
from orchestrator_circuits.table.packing import Volumes
from orchestrator_circuits.table.planes import Planes

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 60
# The ways to an operating point, in the order tried, and how many solves the slow ones take.
_DIRECT, _GMIN_STEPPING, _SOURCE_STEPPING = range(3)
_STAGES = 24


class Linear(NamedTuple):
    """Each design's small-signal equations: `(G + sC) x = resistive + s reactive`."""

    matrices: Floats
    drives: NDArray[np.complex128]
    pinned: Floats
    """The columns of G and C for the pinned nodes, through which another source would drive."""

    @classmethod
    def sized(cls, designs: int, system: System) -> "Linear":
        shape = designs, 2, system.unknowns
        matrices, pinned = (np.zeros((*shape, n)) for n in (system.unknowns, len(system.pinned)))
        return cls(matrices, np.zeros(shape, np.complex128), pinned)

    def of(self, designs: NDArray[np.bool_]) -> "Linear":
        return Linear(self.matrices[designs], self.drives[designs], self.pinned[designs])


def _solver(sources: int) -> Callable[..., None]:
    """Compiles `solve` with `sources`, a checksum of this package's files, in its closure.

    numba's cache notices a change to this file or to a closure, but not to the other files.
    """

    @entry_point
    def solve(
        system: System,
        planes: Planes | None,
        volumes: Volumes | None,
        work: Workspace,
        request: Request,
        values: Floats,
        guesses: Floats,
        points: Floats,
        measured: Floats,
        linear: Linear,
    ) -> None:
        """Fill each design's row of `points`, of `measured` and, if it has rows, of `linear`.

        No design depends on the one before. What cannot be measured is left as it was. numba
        compiles only the code for the kind of table that is not None.
        """
        assert sources >= 0  # puts it in the closure
        for design in range(len(values)):
            x, own, supply = points[design], values[design], request.supply
            is_solved = True
            if volumes is not None:
                is_solved = deep.place(volumes, own)
            if is_solved:
                is_solved = _operating_point(system, planes, volumes, work, own, guesses[design], x)
            if not is_solved:
                for row in range(len(x)):
                    x[row] = math.nan
                continue
            if supply >= 0:
                current = x[supply] if supply < system.unknowns else work.residual[supply]
                measured[design, 4] = abs(current)
            _assemble(work.capacitance, system.capacitances, own)
            if planes is not None:
                flat.stamp_capacitances(planes, own, x, work.capacitance)
            if volumes is not None:
                deep.stamp_capacitances(volumes, x, work.capacitance)
            curves.stamp_capacitances(system.curves, own, x, work.capacitance)
            _drive(system, work, own)
            if request.output >= 0:
                measure(work, request, measured[design])
            for row in range(system.unknowns if len(linear.drives) else 0):
                for part in range(2):
                    linear.drives[design, part, row] = work.drive[part, row]
                for column in range(system.unknowns):
                    linear.matrices[design, 0, row, column] = work.jacobian[row, column]
                    linear.matrices[design, 1, row, column] = work.capacitance[row, column]
                for column in range(len(system.pinned)):
                    pinned = system.unknowns + column
                    linear.pinned[design, 0, row, column] = work.jacobian[row, pinned]
                    linear.pinned[design, 1, row, column] = work.capacitance[row, pinned]

    return solve


solve = _solver(source_checksum())


@compiled
def _operating_point(
    system: System,
    planes: Planes | None,
    volumes: Volumes | None,
    work: Workspace,
    values: Floats,
    guess: Floats,
    x: Floats,
) -> bool:
    unknowns = system.unknowns
    for method in range(3):
        for row in range(unknowns):
            x[row] = 0.0 if method == _SOURCE_STEPPING else guess[row]
        converged = False
        for remaining in range(0 if method == _DIRECT else _STAGES, -1, -1):
            gmin = 1e-13 * 3.0**remaining if method == _GMIN_STEPPING and remaining else 0.0
            scale = 1 - remaining / (_STAGES + 1) if method == _SOURCE_STEPPING else 1.0
            for row in range(len(system.pinned)):
                x[unknowns + row] = scale * values[system.pinned[row, 0]]
            converged = _newton(system, planes, volumes, work, values, guess, gmin, x)
        if converged:
            return True
    return False


@compiled
def _newton(
    system: System,
    planes: Planes | None,
    volumes: Volumes | None,
    work: Workspace,
    values: Floats,
    guess: Floats,
    gmin: float,
    x: Floats,
) -> bool:
    """Solve with a conductance `gmin` from each node to its guess. Leaves the slopes in `work`."""
    unknowns = len(work.unrolled) or system.unknowns
    jacobian, residual, matrix = work.jacobian, work.residual, work.real_system
    for row in range(unknowns):
        work.limits[row] = system.step_limits[row]
        work.last_step[row] = 0.0
    for _ in range(_MAX_ITERATIONS):
        _assemble(jacobian, system.conductances, values)
        for row in range(len(x)):
            residual[row] = 0.0
        for entry in range(len(system.conductances)):
            row, column, value, sign = _entry(system.conductances, entry)
            residual[row] += sign * values[value] * x[column]
        within_tables = True
        if planes is not None:
            within_tables = flat.stamp_currents(planes, values, x, jacobian, residual)
        if volumes is not None:
            within_tables = deep.stamp_currents(volumes, x, jacobian, residual)
        if len(system.curves):
            curves.stamp_currents(system.curves, values, x, jacobian, residual)
        for row in range(unknowns):
            for column in range(unknowns):
                matrix[row, column] = jacobian[row, column]
            matrix[row, unknowns] = -residual[row]
        for row in range(system.nodes):
            matrix[row, row] += gmin
            matrix[row, unknowns] -= gmin * (x[row] - guess[row])
        eliminate(matrix, 0, work.unrolled)
        converged = True
        for row in range(unknowns):
            step = matrix[row, unknowns]
            if not math.isfinite(step):
                return False
            converged &= abs(step) < _TOLERANCE
            if abs(step) > work.limits[row]:
                # A node that swings from limit to limit has its solution in between.
                if step * work.last_step[row] < 0:
                    work.limits[row] *= 0.6
                step = math.copysign(work.limits[row], step)
            work.last_step[row] = step
            x[row] += step
        if converged:
            return within_tables
    return False


@inlined
def _entry(entries: NDArray[np.int64], index: int) -> tuple[Any, Any, Any, int]:
    """Unsigned indices spare numba its check for negative ones."""
    row, column, value = entries[index, 0], entries[index, 1], entries[index, 2]
    return np.uint64(row), np.uint64(column), np.uint64(value), entries[index, 3]


@inlined
def _assemble(matrix: Floats, entries: NDArray[np.int64], values: Floats) -> None:
    flat = matrix.flat
    for index in range(np.uint64(matrix.size)):
        flat[index] = 0.0
    for index in range(len(entries)):
        row, column, value, sign = _entry(entries, index)
        matrix[row, column] += sign * values[value]


@compiled
def _drive(system: System, work: Workspace, values: Floats) -> None:
    """Fill the currents that the AC sources drive through G and C."""
    for row in range(system.unknowns):
        resistive = reactive = 0j
        for index in range(len(system.pinned)):
            source = complex(values[system.pinned[index, 1]], values[system.pinned[index, 2]])
            resistive -= work.jacobian[row, system.unknowns + index] * source
            reactive -= work.capacitance[row, system.unknowns + index] * source
        work.drive[0, row], work.drive[1, row] = resistive, reactive
