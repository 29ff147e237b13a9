"""Packs device tables into flat arrays, and stamps transistors from them in compiled code."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import spline_filter1d

from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.table.characterise import (
    BULK_STEP,
    CAPACITANCE_STEP,
    CURRENT_STEP,
    KNEE,
    STRETCH,
    Device,
    device_table,
)
from orchestrator_circuits.table.jit import compiled, inlined

TRANSISTOR = np.dtype(
    [(name, np.uint32) for name in ("drain", "gate", "source", "bulk", "multiplier")]
    + [(name, np.int64) for name in ("currents", "capacitances", "terminals", "conducting")]
    + [("symmetric", np.int64)]
    + [(name, np.int64) for name in ("drain_points", "gate_points", "bulk_points")]
    + [(name, np.float64) for name in ("polarity", "drain_low", "gate_low", "bulk_low")]
)
"""Its nodes, its multiplier's column, where its tables begin, and their axes."""
_COARSER = round(CAPACITANCE_STEP / CURRENT_STEP)
_PADDING = 12

Weights = tuple[float, float, float, float]


class Transistors(NamedTuple):
    records: NDArray[np.void]
    currents: Floats
    """Cubic B-spline coefficients, with one more at each end of every axis."""
    capacitances: Floats


def pack(instances: Sequence[tuple[Device, Sequence[int], int]]) -> Transistors:
    """From each transistor's device, its four nodes and its multiplier's column."""
    currents, capacitances = [np.empty(0)], [np.empty(0)]
    tails = {}
    for device in dict.fromkeys(device for device, _, _ in instances):
        table = device_table(device)
        axes = device.axes(CURRENT_STEP)
        shape = dict(device.geometry)
        symmetric = device.body_effect and all(
            shape.get(f"{prefix}d") == shape.get(f"{prefix}s") for prefix in ("a", "p", "nr")
        )
        # Many cards model no gate leakage, which halves the work.
        conducting = 1 + np.flatnonzero(np.abs(table["currents"]).max(axis=(1, 2, 3)) > 1e-16).max(
            initial=0
        )
        tails[device] = (
            *(sum(map(len, earlier)) for earlier in (currents, capacitances)),
            *(len(device.terminals), conducting, symmetric, *map(len, axes)),
            *(device.polarity, *(axis[0] for axis in axes)),
        )
        currents.append(_spline(table["currents"].astype(np.float64)).ravel())
        capacitances.append(table["capacitances"].ravel())
    rows = [(*nodes, column, *tails[device]) for device, nodes, column in instances]
    records = np.array(rows, TRANSISTOR)
    return Transistors(records, np.concatenate(currents), np.concatenate(capacitances))


def _spline(samples: Floats) -> Floats:
    for axis in (1, 2, 3):
        if (points := samples.shape[axis]) > 1:
            # Continuing the slope past the ends keeps the filter's mirror from bending them.
            widths = [(_PADDING, _PADDING) if each == axis else (0, 0) for each in range(4)]
            padded = np.pad(samples, widths, mode="reflect", reflect_type="odd")
            kept = range(_PADDING - 1, _PADDING + points + 1)
            samples = spline_filter1d(padded, axis=axis).take(kept, axis=axis)
    return samples


@inlined
def _locate(voltage: float, low: float, step: float, points: int) -> tuple[int, float, float]:
    """The cell, the position within it, and how far the voltage lies beyond the axis."""
    exact = (voltage - low) * (1 / step)
    position = min(exact, points - 1.0) if exact > 0 else 0.0
    cell = max(min(int(position), points - 2), 0)
    return cell, position - cell, (exact - position) * step


@inlined
def _stretch(vds: float) -> tuple[float, float]:
    """Where a Vds lies on its axis, and how fast that moves with it."""
    inverse = 1 / math.sqrt(vds * vds + KNEE * KNEE)
    return vds + STRETCH * vds * inverse, 1 + STRETCH * KNEE * KNEE * inverse * inverse * inverse


@inlined
def _basis(t: float, step: float) -> tuple[Weights, Weights]:
    """The weights of four B-spline coefficients for a value, and for its slope."""
    s = 1 - t
    first, last = s * s * s / 6, t * t * t / 6
    second = 2 / 3 - t * t * (1 - t / 2)
    return (
        (first, second, 1 - first - second - last, last),
        (-s * s / 2 / step, t * (1.5 * t - 2) / step, -s * (1.5 * s - 2) / step, t * t / 2 / step),
    )


@inlined
def _patch(
    table: Floats,
    corner: int,
    stride: int,
    across: Weights,
    slopes_across: Weights,
    down: Weights,
    slopes_down: Weights,
) -> tuple[float, float, float]:
    """A bicubic patch's value, and its slopes along a row and along a column."""
    value = slope_across = slope_down = 0.0
    for row in range(4):
        level = slope = 0.0
        for column in range(4):
            coefficient = table[np.uint64(corner + row * stride + column)]
            level += across[column] * coefficient
            slope += slopes_across[column] * coefficient
        value += down[row] * level
        slope_across += down[row] * slope
        slope_down += slopes_down[row] * level
    return value, slope_across, slope_down


@inlined
def _bias(record: Any, x: Floats) -> tuple[int, int, float, float, float]:
    """The nodes that act as drain and source, then Vds, Vgs and Vbs."""
    drain, source, sign = record.drain, record.source, record.polarity
    if record.symmetric and sign * (x[drain] - x[source]) < 0:
        drain, source = source, drain
    base = x[source]
    vds, vgs, vbs = x[drain] - base, x[record.gate] - base, x[record.bulk] - base
    return drain, source, sign * vds, sign * vgs, sign * vbs


@inlined
def _stamp(matrix: Floats, row: int, source: int, column: int, value: float) -> None:
    """A current from `row` to `source` that follows the voltage from `column` to `source`."""
    matrix[row, column] += value
    matrix[row, source] -= value
    matrix[source, column] -= value
    matrix[source, source] += value


@compiled
def stamp_currents(
    transistors: Transistors, values: Floats, x: Floats, jacobian: Floats, residual: Floats
) -> bool:
    """Add the currents at the voltages `x`, and their slopes. False if `x` leaves a table.

    Beyond a table the current goes on in a straight line, which leads Newton's method back.
    """
    table = transistors.currents
    beyond = 0.0
    for index in range(len(transistors.records)):
        record: Any = transistors.records[index]
        drain, source, vds, vgs, vbs = _bias(record, x)
        vds, rate = _stretch(vds)
        d, along_d, beyond_d = _locate(vds, record.drain_low, CURRENT_STEP, record.drain_points)
        g, along_g, beyond_g = _locate(vgs, record.gate_low, CURRENT_STEP, record.gate_points)
        across, slopes_across = _basis(along_d, CURRENT_STEP)
        down, slopes_down = _basis(along_g, CURRENT_STEP)
        stride = record.drain_points + 2
        plane = stride * (record.gate_points + 2)
        corner = record.currents + g * stride + d
        multiplier = values[record.multiplier]
        beyond += abs(beyond_d) + abs(beyond_g)
        for terminal in range(record.conducting):
            node = drain if terminal == 0 else record.gate if terminal == 1 else record.bulk
            if record.terminals == 2:
                at = corner + terminal * plane
                current, gds, gm = _patch(
                    table, at, stride, across, slopes_across, down, slopes_down
                )
            else:
                b, along_b, beyond_b = _locate(vbs, record.bulk_low, BULK_STEP, record.bulk_points)
                deep, slopes_deep = _basis(along_b, BULK_STEP)
                current = gds = gm = gmb = 0.0
                for layer in range(4):
                    at = corner + (terminal * (record.bulk_points + 2) + b + layer) * plane
                    flat = _patch(table, at, stride, across, slopes_across, down, slopes_down)
                    current += deep[layer] * flat[0]
                    gds += deep[layer] * flat[1]
                    gm += deep[layer] * flat[2]
                    gmb += slopes_deep[layer] * flat[0]
                current += gmb * beyond_b
                beyond += abs(beyond_b)
                _stamp(jacobian, node, source, record.bulk, multiplier * gmb)
            current = (current + gds * beyond_d + gm * beyond_g) * multiplier * record.polarity
            residual[node] += current
            residual[source] -= current
            _stamp(jacobian, node, source, drain, multiplier * gds * rate)
            _stamp(jacobian, node, source, record.gate, multiplier * gm)
    return beyond == 0


@compiled
def stamp_capacitances(transistors: Transistors, values: Floats, x: Floats, matrix: Floats) -> None:
    """Add each transistor's capacitance matrix at the voltages `x`, read linearly."""
    table = transistors.capacitances
    for index in range(len(transistors.records)):
        record: Any = transistors.records[index]
        drain, source, vds, vgs, vbs = _bias(record, x)
        drain_points = (record.drain_points - 1) // _COARSER + 1
        gate_points = (record.gate_points - 1) // _COARSER + 1
        d, along_d, _ = _locate(_stretch(vds)[0], record.drain_low, CAPACITANCE_STEP, drain_points)
        g, along_g, _ = _locate(vgs, record.gate_low, CAPACITANCE_STEP, gate_points)
        b, along_b, _ = _locate(vbs, record.bulk_low, BULK_STEP, record.bulk_points)
        count = record.terminals
        nodes = (drain, record.gate, record.bulk)
        across = count * count
        down = across * drain_points
        for layer in range(count - 1):
            weight = values[record.multiplier] * (along_b if layer else 1 - along_b)
            at = record.capacitances + ((b + layer) * gate_points + g) * down + d * across
            for row in range(count):
                for column in range(count):
                    near = table[at] + along_d * (table[at + across] - table[at])
                    far = table[at + down] + along_d * (
                        table[at + down + across] - table[at + down]
                    )
                    value = weight * (near + along_g * (far - near))
                    _stamp(matrix, nodes[row], source, nodes[column], value)
                    at += 1
