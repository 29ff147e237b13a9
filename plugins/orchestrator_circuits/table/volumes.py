"""Packs the tables of families into flat arrays, and stamps transistors from them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.cache import Arrays
from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.table.families import DRAIN_KNEE, GATE_KNEE, PHI, SATURATION
from orchestrator_circuits.table.jit import compiled, inlined
from orchestrator_circuits.table.probing import Model
from orchestrator_circuits.table.splines import basis, patch, stamp

FORWARD = 0.3
"""A junction that is forward-biased by more is a fault."""
_POINTS = [f"{grid}_{axis}" for grid in ("fine", "coarse") for axis in ("bulk", "gate", "drain")]
_RECORD = np.dtype(
    [(name, np.uint32) for name in ("drain", "gate", "source", "bulk")]
    + [(name, np.int64) for name in ("column", "sizes", "conducting", "mirrored")]
    + [(name, np.int64) for name in ("currents", "capacitances", "noise", *_POINTS)]
    + [(name, np.float64) for name in ("polarity", "top", "per_drain", "per_gate", "per_bulk")]
)
"""A transistor's nodes, where its tables begin, and their axes.

From its `column` on, a design's values are: the total width, the threshold's constant and slope,
and the weight of each size.
"""
_ROOT_KNEE, _ROOT_PHI = math.sqrt(DRAIN_KNEE), math.sqrt(PHI)

Triple = tuple[float, float, float]
Reading = tuple[float, float, float, float]
"""A value, and its slopes along the three axes."""


class Volumes(NamedTuple):
    records: NDArray[np.void]
    coefficients: Floats
    """Of cubic B-splines, with one more at each end of every axis."""


def pack(instances: Sequence[tuple[Model, Arrays, Sequence[int], int]]) -> Volumes:
    """From each transistor's model, its family's table, its four nodes and its first column."""
    blocks, tails, rows = [np.empty(0)], {}, []
    for model, table, nodes, column in instances:
        if id(table) not in tails:
            starts, top = [], model.top
            for key in ("currents", "capacitances", "noise"):
                starts.append(sum(map(len, blocks)))
                blocks.append(_spline(table[key]).ravel() if key in table else np.empty(0))
            currents, capacitances = table["currents"].shape, table["capacitances"].shape
            tails[id(table)] = (
                *(currents[1], currents[0], capacitances[0] - 9, *starts),
                *(*currents[2:], *capacitances[2:], model.polarity, top),
                1 / (math.sqrt(top + DRAIN_KNEE) - _ROOT_KNEE),
                0.5 / math.asinh(top / GATE_KNEE),
                1 / (math.sqrt(PHI + top) - _ROOT_PHI),
            )
        rows.append((*nodes, column, *tails[id(table)]))
    return Volumes(np.array(rows, _RECORD), np.concatenate(blocks))


def _spline(samples: Floats) -> Floats:
    """Not-a-knot splines along the last three axes, which stay accurate up to their ends."""
    for _ in range(3):
        points = samples.shape[-1]
        system = np.zeros((points + 2, points + 2))
        for offset, weight in enumerate((1 / 6, 4 / 6, 1 / 6)):
            system[:points] += weight * np.eye(points, points + 2, offset)
        system[-2, :5] = system[-1, -5:] = 1, -4, 6, -4, 1
        samples = np.moveaxis(samples @ np.linalg.inv(system)[:, :points].T, -1, -3)
    return samples


@inlined
def _bias(record: Any, values: Floats, x: Floats) -> tuple[int, int, float, Triple, Triple, Triple]:
    """The nodes that act as drain and source, and Vds within its table. Then, for Vds, the
    overdrive and Vbs: the fraction of its axis, how fast that moves, and how far it lies beyond."""
    drain, source, sign, top = record.drain, record.source, record.polarity, record.top
    if sign * (x[drain] - x[source]) < 0:
        drain, source = source, drain
    base = x[source]
    vds, vbs = sign * (x[drain] - base), sign * (x[record.bulk] - base)
    held_vds, held_vbs = min(vds, top), min(max(vbs, -top), FORWARD)
    root_d, root_b = math.sqrt(held_vds + DRAIN_KNEE), math.sqrt(PHI - held_vbs)
    threshold = values[record.column + 1] + values[record.column + 2] * root_b
    overdrive = sign * (x[record.gate] - base) - threshold
    held = min(max(overdrive, -top), top)
    radius = math.sqrt(held * held + GATE_KNEE * GATE_KNEE)
    fractions = (
        (root_d - _ROOT_KNEE) * record.per_drain,
        0.5 + math.log((held + radius) * (1 / GATE_KNEE)) * record.per_gate,
        (root_b - _ROOT_PHI) * record.per_bulk,
    )
    rates = (
        0.5 * record.per_drain / root_d,
        record.per_gate / radius,
        -0.5 * record.per_bulk / root_b,
    )
    # A transistor that is further off than its table reaches is just as off.
    beyond = vds - held_vds, max(overdrive - held, 0.0), vbs - held_vbs
    return drain, source, held_vds, fractions, rates, beyond


@inlined
def _cell(fraction: float, points: int) -> tuple[int, float]:
    """Before the first point the first cell's cubic goes on, which serves a forward Vbs."""
    position = fraction * (points - 1)
    cell = int(min(position, points - 2.0)) if position > 0 else 0
    return cell, position - cell


@inlined
def _locate(fractions: Triple, drains: int, gates: int, bulks: int) -> tuple[Any, ...]:
    """A cell's first coefficient, the strides of rows, layers and sizes, and its three bases."""
    d, along_d = _cell(fractions[0], drains)
    g, along_g = _cell(fractions[1], gates)
    b, along_b = _cell(fractions[2], bulks)
    row = drains + 2
    layer = row * (gates + 2)
    return (
        b * layer + g * row + d,
        (row, layer, layer * (bulks + 2)),
        basis(along_d, 1 / (drains - 1)),
        basis(along_g, 1 / (gates - 1)),
        basis(along_b, 1 / (bulks - 1)),
    )


@inlined
def _tricubic(table: Floats, start: int, index: int, cell: tuple[Any, ...]) -> Reading:
    """From the table that is `index` after the one at `start`."""
    corner, (row, layer, size), across, down, deep = cell
    value = slope_d = slope_g = slope_b = 0.0
    for depth in range(4):
        flat = patch(table, start + index * size + corner + depth * layer, row, across, down)
        value += deep[0][depth] * flat[0]
        slope_d += deep[0][depth] * flat[1]
        slope_g += deep[0][depth] * flat[2]
        slope_b += deep[1][depth] * flat[0]
    return value, slope_d, slope_g, slope_b


@inlined
def _read(
    table: Floats, start: int, channel: int, record: Any, values: Floats, cell: tuple[Any, ...]
) -> Reading:
    """A channel at the transistor's size."""
    value = slope_d = slope_g = slope_b = 0.0
    for knot in range(record.sizes):
        share = values[np.uint64(record.column + 3 + knot)]
        read = _tricubic(table, start, channel * record.sizes + knot, cell)
        value += share * read[0]
        slope_d += share * read[1]
        slope_g += share * read[2]
        slope_b += share * read[3]
    return value, slope_d, slope_g, slope_b


@compiled
def stamp_currents(
    volumes: Volumes, values: Floats, x: Floats, jacobian: Floats, residual: Floats
) -> bool:
    """Add the currents at the voltages `x`, and their slopes. False if `x` leaves a table.

    Beyond a table the current goes on in a straight line, which leads Newton's method back.
    """
    outside = 0.0
    for index in range(len(volumes.records)):
        record: Any = volumes.records[index]
        drain, source, vds, fractions, rates, beyond = _bias(record, values, x)
        cell = _locate(fractions, record.fine_drain, record.fine_gate, record.fine_bulk)
        outside += beyond[0] + beyond[1] + abs(beyond[2])
        width = values[record.column]
        body = -values[record.column + 2] * rates[2] / record.per_bulk
        for channel in range(record.conducting):
            read = _read(volumes.coefficients, record.currents, channel, record, values, cell)
            current, gds, gm = read[0] * width, read[1] * rates[0], read[2] * rates[1]
            gmb = read[3] * rates[2] + gm * body
            if channel == 0:
                inverse = 1 / math.sqrt(vds * vds + SATURATION * SATURATION)
                level = math.exp(read[0]) * width * inverse
                current = level * vds
                gds = gds * current + level * (SATURATION * inverse) ** 2
                gm, gmb = gm * current, gmb * current
            else:
                gds, gm, gmb = gds * width, gm * width, gmb * width
            current += gds * beyond[0] + gm * beyond[1] + gmb * beyond[2]
            # Half of what leaks into the gate or the bulk leaves by the drain.
            for leg in range(2 if channel else 1):
                node = drain if leg or not channel else record.gate if channel == 1 else record.bulk
                share = -0.5 if leg else 1.0
                residual[node] += share * current * record.polarity
                residual[source] -= share * current * record.polarity
                stamp(jacobian, node, source, drain, share * gds)
                stamp(jacobian, node, source, record.gate, share * gm)
                stamp(jacobian, node, source, record.bulk, share * gmb)
    return outside == 0


@compiled
def stamp_capacitances(volumes: Volumes, values: Floats, x: Floats, matrix: Floats) -> None:
    """Add each transistor's capacitance matrix at the voltages `x`."""
    for index in range(len(volumes.records)):
        record: Any = volumes.records[index]
        drain, source, _, fractions, _, _ = _bias(record, values, x)
        cell = _locate(fractions, record.coarse_drain, record.coarse_gate, record.coarse_bulk)
        nodes = (drain, record.gate, record.bulk)
        first = 0 if drain == record.drain else record.mirrored
        for entry in range(9):
            channel = first + entry
            read = _read(volumes.coefficients, record.capacitances, channel, record, values, cell)
            value = read[0] * values[record.column]
            stamp(matrix, nodes[entry // 3], source, nodes[entry % 3], value)


@compiled
def read_noise(volumes: Volumes, values: Floats, x: Floats, densities: Floats) -> None:
    """Fill a row per transistor with its white noise, and its flicker noise at 1 Hz, in A²/Hz."""
    for index in range(len(volumes.records)):
        record: Any = volumes.records[index]
        _, _, vds, fractions, _, _ = _bias(record, values, x)
        cell = _locate(fractions, record.coarse_drain, record.coarse_gate, record.coarse_bulk)
        for channel in range(2):
            total = 0.0
            # Powers add, such as the gate resistance's to the channel's, so sizes mix as powers.
            for knot in range(record.sizes):
                at = channel * record.sizes + knot
                level = _tricubic(volumes.coefficients, record.noise, at, cell)[0]
                total += values[record.column + 3 + knot] * math.exp(level)
            densities[index, channel] = max(total, 0.0) * values[record.column]
        densities[index, 1] *= vds * vds / (vds * vds + SATURATION * SATURATION)
