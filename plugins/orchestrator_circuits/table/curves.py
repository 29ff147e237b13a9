"""Stamps the conductances and capacitances that follow the voltage across them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.jit import compiled, inlined
from orchestrator_circuits.table.splines import stamp

POINTS = 129
CURVE = np.dtype([("plus", np.int64), ("minus", np.int64), ("column", np.int64), ("top", "f8")])
"""Two rows, and the first of a design's values: `POINTS` conductances from -`top` to `top` volts,
and as many capacitances."""


@inlined
def _read(curve: Any, first: int, values: Floats, volts: float) -> tuple[float, float]:
    """A value and its slope, from a cubic through the four nearest points."""
    rate = (POINTS - 1) / (2 * curve.top)
    position = (min(max(volts, -curve.top), curve.top) + curve.top) * rate
    cell = min(max(int(position), 1), POINTS - 3) if position > 0 else 1
    t, at = position - cell, curve.column + first + cell
    before, near, far, after = values[at - 1], values[at], values[at + 1], values[at + 2]
    linear, cubic = (far - before) / 2, 1.5 * (near - far) + (after - before) / 2
    square = far - near - linear - cubic
    slope = (linear + t * (2 * square + 3 * t * cubic)) * rate if abs(volts) < curve.top else 0.0
    return near + t * (linear + t * (square + t * cubic)), slope


@compiled
def stamp_currents(
    curves: NDArray[np.void], values: Floats, x: Floats, jacobian: Floats, residual: Floats
) -> None:
    for index in range(len(curves)):
        curve: Any = curves[index]
        volts = x[curve.plus] - x[curve.minus]
        siemens, slope = _read(curve, 0, values, volts)
        residual[curve.plus] += siemens * volts
        residual[curve.minus] -= siemens * volts
        stamp(jacobian, curve.plus, curve.minus, curve.plus, siemens + slope * volts)


@compiled
def stamp_capacitances(curves: NDArray[np.void], values: Floats, x: Floats, matrix: Floats) -> None:
    for index in range(len(curves)):
        curve: Any = curves[index]
        farads, _ = _read(curve, POINTS, values, x[curve.plus] - x[curve.minus])
        stamp(matrix, curve.plus, curve.minus, curve.plus, farads)
