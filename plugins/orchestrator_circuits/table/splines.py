"""Cubic B-splines on even grids, and the stamp of what is read from them."""

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.jit import inlined

Weights = tuple[float, float, float, float]


@inlined
def basis(t: float, step: float) -> tuple[Weights, Weights]:
    """The weights of four B-spline coefficients for a value, and for its slope."""
    s = 1 - t
    first, last = s * s * s / 6, t * t * t / 6
    second = 2 / 3 - t * t * (1 - t / 2)
    return (
        (first, second, 1 - first - second - last, last),
        (-s * s / 2 / step, t * (1.5 * t - 2) / step, -s * (1.5 * s - 2) / step, t * t / 2 / step),
    )


@inlined
def patch(
    table: Floats,
    corner: int,
    stride: int,
    across: tuple[Weights, Weights],
    down: tuple[Weights, Weights],
) -> tuple[float, float, float]:
    """A bicubic patch's value, and its slopes along a row and along a column."""
    value = slope_across = slope_down = 0.0
    for row in range(4):
        level = slope = 0.0
        for column in range(4):
            coefficient = table[np.uint64(corner + row * stride + column)]
            level += across[0][column] * coefficient
            slope += across[1][column] * coefficient
        value += down[0][row] * level
        slope_across += down[0][row] * slope
        slope_down += down[1][row] * level
    return value, slope_across, slope_down


@inlined
def stamp(matrix: Floats, row: int, source: int, column: int, value: float) -> None:
    """A current from `row` to `source` that follows the voltage from `column` to `source`."""
    matrix[row, column] += value
    matrix[row, source] -= value
    matrix[source, column] -= value
    matrix[source, source] += value
