"""The compiled solver: an operating point by Newton's method, then the unity-gain crossing."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.simulator import HIGHEST_HZ, LOWEST_HZ
from orchestrator_circuits.table.equations import System
from orchestrator_circuits.table.jit import compiled, entry_point, inlined, source_checksum
from orchestrator_circuits.table.transistors import stamp_capacitances, stamp_currents

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 60
_MAX_UNROLLED = 8
# The ways to an operating point, in the order tried, and how many solves the slow ones take.
_DIRECT, _GMIN_STEPPING, _SOURCE_STEPPING = range(3)
_STAGES = 24


class Workspace(NamedTuple):
    """Memory for one design at a time. Nothing in it is read before it is written."""

    residual: Floats
    jacobian: Floats
    capacitance: Floats
    limits: Floats
    last_step: Floats
    real_system: Floats
    complex_system: NDArray[np.complex128]
    drive: NDArray[np.complex128]
    unrolled: tuple[bool, ...]
    """An item per unknown of a small system. numba knows a tuple's length, and unrolls to it."""

    @classmethod
    def sized(cls, unknowns: int, rows: int) -> "Workspace":
        return cls(
            np.empty(rows),
            np.empty((rows, rows)),
            np.empty((rows, rows)),
            np.empty(unknowns),
            np.empty(unknowns),
            np.empty((unknowns, unknowns + 1)),
            np.empty((unknowns, unknowns + 1), np.complex128),
            np.empty((2, unknowns), np.complex128),
            (True,) * (unknowns if unknowns <= _MAX_UNROLLED else 0),
        )


def _solver(sources: int) -> Callable[..., None]:
    """numba's cache notices a change to this file or to a closure, but not to the other files."""

    @entry_point
    def solve(
        system: System,
        work: Workspace,
        values: Floats,
        guesses: Floats,
        output: int,
        supply: int,
        points: Floats,
        measured: Floats,
    ) -> None:
        """Fill each design's row of `points` and `measured` (gain, frequency, margin, current).

        No design depends on the one before. A failure leaves `measured` as it was.
        """
        assert sources >= 0  # puts it in the closure
        for design in range(len(values)):
            x = points[design]
            if _operating_point(system, work, values[design], guesses[design], x):
                current = x[supply] if supply < system.unknowns else work.residual[supply]
                measured[design, 3] = abs(current)
                _linearise(system, work, values[design], x)
                _unity_gain(work, output, measured[design])

    return solve


solve = _solver(source_checksum())


@compiled
def _operating_point(
    system: System, work: Workspace, values: Floats, guess: Floats, x: Floats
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
            converged = _newton(system, work, values, guess, gmin, x)
        if converged:
            return True
    return False


@compiled
def _newton(
    system: System, work: Workspace, values: Floats, guess: Floats, gmin: float, x: Floats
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
        within_tables = stamp_currents(system.transistors, values, x, jacobian, residual)
        for row in range(unknowns):
            for column in range(unknowns):
                matrix[row, column] = jacobian[row, column]
            matrix[row, unknowns] = -residual[row]
        for row in range(system.nodes):
            matrix[row, row] += gmin
            matrix[row, unknowns] -= gmin * (x[row] - guess[row])
        _eliminate(matrix, 0, work.unrolled)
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


@inlined
def _eliminate(matrix: NDArray[Any], first: int, unrolled: tuple[bool, ...]) -> None:
    """Solve an augmented system in place. The last column gets the unknowns from `first` on."""
    count = len(unrolled) or len(matrix)
    size = np.uint64(count)
    one = np.uint64(1)
    for pivot in range(size):
        best, largest = pivot, 0.0
        for row in range(pivot, size):
            magnitude = abs(matrix[row, pivot].real) + abs(matrix[row, pivot].imag)
            if magnitude > largest:
                best, largest = row, magnitude
        if best != pivot:
            for column in range(pivot, size + one):
                held = matrix[pivot, column]
                matrix[pivot, column] = matrix[best, column]
                matrix[best, column] = held
        # Written out, since numba's complex division is slow and raises on zero.
        top = matrix[pivot, pivot]
        inverse = top.conjugate() * (1 / (top.real * top.real + top.imag * top.imag))
        matrix[pivot, pivot] = inverse
        for row in range(pivot + one, size):
            if matrix[row, pivot] != 0:
                factor = matrix[row, pivot] * inverse
                for column in range(pivot + one, size + one):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(count - 1, -1, -1):
        if row < first:
            break
        total = matrix[row, size]
        for later in range(row + 1, count):
            total -= matrix[row, later] * matrix[later, size]
        matrix[row, size] = total * matrix[row, row]


@compiled
def _linearise(system: System, work: Workspace, values: Floats, x: Floats) -> None:
    """Fill the capacitance matrix, and the currents that the AC sources drive through G and C."""
    _assemble(work.capacitance, system.capacitances, values)
    stamp_capacitances(system.transistors, values, x, work.capacitance)
    for row in range(system.unknowns):
        resistive = reactive = 0j
        for index in range(len(system.pinned)):
            source = complex(values[system.pinned[index, 1]], values[system.pinned[index, 2]])
            resistive -= work.jacobian[row, system.unknowns + index] * source
            reactive -= work.capacitance[row, system.unknowns + index] * source
        work.drive[0, row], work.drive[1, row] = resistive, reactive


@compiled
def _response(work: Workspace, output: int, hertz: float) -> complex:
    matrix, omega = work.complex_system, 2 * math.pi * hertz
    size = len(work.unrolled) or len(matrix)
    for row in range(size):
        for column in range(size):
            susceptance = omega * work.capacitance[row, column]
            matrix[row, column] = complex(work.jacobian[row, column], susceptance)
        matrix[row, size] = work.drive[0, row] + complex(0, omega) * work.drive[1, row]
    _eliminate(matrix, output, work.unrolled)
    return complex(matrix[output, size])


@inlined
def _power(response: complex) -> float:
    return response.real * response.real + response.imag * response.imag


@inlined
def _level(response: complex) -> float:
    return 0.5 * math.log(_power(response))


@inlined
def _turn(before: complex, after: complex) -> float:
    """The change of phase within a decade. A large lead is taken for a larger lag."""
    ratio = after * before.conjugate()
    angle = math.atan2(ratio.imag, ratio.real)
    return angle - 2 * math.pi if angle > 2 * math.pi / 3 else angle


@compiled
def _unity_gain(work: Workspace, output: int, measured: Floats) -> None:
    """Climb by decades, following the phase, until the gain is below 1; then close in on it."""
    hertz = LOWEST_HZ
    above = _response(work, output, hertz)
    measured[0] = math.sqrt(_power(above))
    if not 1 <= measured[0] < math.inf:
        return
    phase = math.atan(above.imag / above.real)
    # Most amplifiers are still flat three decades up, where there is no phase to follow.
    ahead = _response(work, output, hertz * 1000)
    if _power(ahead) >= 1 and _power(ahead - above) < _power(above) / 4:
        phase += _turn(above, ahead)
        above, hertz = ahead, hertz * 1000
    while True:
        if hertz * 10 > HIGHEST_HZ:
            return
        below = _response(work, output, hertz * 10)
        if _power(below) < 1:
            break
        phase += _turn(above, below)
        above, hertz = below, hertz * 10

    # Secant steps on log gain against log frequency, with bisection if one leaves the bracket.
    low, high = 0.0, math.log(10.0)
    previous, previous_level, at, level = low, _level(above), high, _level(below)
    response = below
    for _ in range(_MAX_ITERATIONS):
        secant = at - level * (at - previous) / (level - previous_level)
        previous, previous_level, previous_response = at, level, response
        at = secant if low <= secant <= high else (low + high) / 2
        response = _response(work, output, hertz * math.exp(at))
        level = _level(response)
        # How much of the last step is still to go. Near enough, that needs no further solve.
        rest = level / (previous_level - level) if level else 0.0
        if abs(rest * (at - previous) ** 2) < 2e-5 and abs(level) < 0.01:
            measured[1] = hertz * math.exp(at + rest * (at - previous))
            crossing = response + rest * (response - previous_response)
            measured[2] = 180 + math.degrees(phase + _turn(above, crossing))
            return
        low, high = (at, high) if level > 0 else (low, at)
