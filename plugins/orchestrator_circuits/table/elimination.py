"""Gaussian elimination, and the memory that the solver works in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.jit import inlined

_MAX_UNROLLED = 8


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
    def sized(cls, unknowns: int, rows: int, unroll: bool) -> "Workspace":
        return cls(
            np.empty(rows),
            np.empty((rows, rows)),
            np.empty((rows, rows)),
            np.empty(unknowns),
            np.empty(unknowns),
            np.empty((unknowns, unknowns + 1)),
            np.empty((unknowns, unknowns + 1), np.complex128),
            np.empty((2, unknowns), np.complex128),
            (True,) * (unknowns if unroll and unknowns <= _MAX_UNROLLED else 0),
        )


@inlined
def eliminate(matrix: NDArray[Any], first: int, unrolled: tuple[bool, ...]) -> None:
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
