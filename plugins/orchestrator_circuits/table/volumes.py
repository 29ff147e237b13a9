"""Stamps transistors from the tables of their families."""

import math
from typing import Any

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.families import DRAIN_KNEE, GATE_KNEE, PHI, SATURATION
from orchestrator_circuits.table.jit import compiled, inlined
from orchestrator_circuits.table.packing import PATCH, Volumes
from orchestrator_circuits.table.splines import basis, patch, stamp

FORWARD = 0.3
"""A junction that is forward-biased by more is a fault."""
_ROOT_KNEE, _ROOT_PHI = math.sqrt(DRAIN_KNEE), math.sqrt(PHI)

Triple = tuple[float, float, float]
Reading = tuple[float, float, float, float]
"""A value, and its slopes along the three axes."""


@compiled
def _weigh(knots: Floats, power: float, size: float, weights: Floats) -> None:
    """As `characterising.size_weights`. The second half of `weights` is for working in."""
    count, wanted = len(knots), _stretched(size, power)
    for one in range(count):
        weights[count + one] = _stretched(knots[one], power)
    for one in range(count):
        own, weight = weights[count + one], knots[one] / size if power == 1 else 1.0
        for other in range(count):
            if other != one:
                weight *= (wanted - weights[count + other]) / (own - weights[count + other])
        weights[one] = weight


@inlined
def _stretched(size: float, power: float) -> float:
    if power == 0:
        return math.log(size)
    return size if power == 1 else 1 / size if power == -1 else 1 / math.sqrt(size)


@compiled
def place(volumes: Volumes, values: Floats) -> bool:
    """Find each transistor's table, and weigh its sizes. False if a size has no table."""
    for index in range(len(volumes.transistors)):
        record: Any = volumes.transistors[index]
        spot: Any = volumes.places[index]
        width, length = values[record.width], values[record.length]
        spot.table, spot.patch, spot.width = -1, -1, 0.0
        if values[record.copies] == 0:
            continue
        for number in range(record.first_table, record.first_table + record.tables):
            table: Any = volumes.tables[number]
            if (
                table.narrowest <= width <= table.widest
                and table.shortest <= length <= table.longest
            ):
                spot.table = number
                break
        if spot.table < 0:
            return False
        table = volumes.tables[spot.table]
        knots, lengths = volumes.knots, table.knots + table.widths
        thresholds, sizes = lengths + table.lengths, table.widths * table.lengths
        by_width, by_length = volumes.scratch[:PATCH], volumes.scratch[PATCH:]
        _weigh(knots[table.knots : lengths], table.width_power, width, by_width)
        _weigh(knots[lengths:thresholds], table.length_power, length, by_length)
        spot.threshold, spot.body = values[record.shift], 0.0
        for across in range(table.widths):
            for along in range(table.lengths):
                size = across * table.lengths + along
                weight = volumes.weights[index, size] = by_width[across] * by_length[along]
                spot.threshold += weight * knots[thresholds + size]
                spot.body += weight * knots[thresholds + sizes + size]
        spot.width = width * table.fingers * values[record.copies]
        spot.level = spot.width * (table.per_square / length if table.per_square else 1.0)
    return True


@inlined
def _bias(
    record: Any, table: Any, spot: Any, x: Floats
) -> tuple[int, int, float, Triple, Triple, Triple]:
    """The nodes that act as drain and source, and Vds within its table. Then, for Vds, the
    overdrive and Vbs: the fraction of its axis, how fast that moves, and how far it lies beyond."""
    drain, source, sign, top = record.drain, record.source, record.polarity, table.top
    if sign * (x[drain] - x[source]) < 0:
        drain, source = source, drain
    base = x[source]
    vds, vbs = sign * (x[drain] - base), sign * (x[record.bulk] - base)
    held_vds, held_vbs = min(vds, top), min(max(vbs, -top), FORWARD)
    root_d, root_b = math.sqrt(held_vds + DRAIN_KNEE), math.sqrt(PHI - held_vbs)
    overdrive = sign * (x[record.gate] - base) - spot.threshold - spot.body * root_b
    held = min(max(overdrive, -table.below), top)
    radius = math.sqrt(held * held + GATE_KNEE * GATE_KNEE)
    fractions = (
        (root_d - _ROOT_KNEE) * table.per_drain,
        (math.log((held + radius) * (1 / GATE_KNEE)) - table.gate_start) * table.per_gate,
        (root_b - _ROOT_PHI) * table.per_bulk,
    )
    rates = (
        0.5 * table.per_drain / root_d,
        table.per_gate / radius,
        -0.5 * table.per_bulk / root_b,
    )
    # A transistor that is further off than its table reaches is just as off.
    beyond = vds - held_vds, max(overdrive - held, 0.0), vbs - held_vbs
    return drain, source, held_vds, fractions, rates, beyond


@inlined
def _cell(fraction: float, points: int) -> tuple[int, float]:
    """Before the first point the first cell's cubic goes on, which serves a forward Vbs."""
    position = fraction * (points - 1)
    cell = int(min(position, points - 2.0)) if position > 0 and points > 1 else 0
    return cell, position - cell


@inlined
def _locate(fractions: Triple, drains: int, gates: int, bulks: int) -> tuple[Any, ...]:
    """A patch's first point; the strides of its rows and layers, and their count; its bases."""
    d, along_d = _cell(fractions[0], drains)
    g, along_g = _cell(fractions[1], gates)
    b, along_b = _cell(fractions[2], bulks)
    row = drains + 2
    layer = row * (gates + 2)
    flat = (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    return (
        b * layer + g * row + d,
        (row, layer, 4 if bulks > 1 else 1),
        basis(along_d, 1 / (drains - 1)),
        basis(along_g, 1 / (gates - 1)),
        basis(along_b, 1 / (bulks - 1)) if bulks > 1 else flat,
    )


@compiled
def _mix(
    coefficients: Floats,
    start: int,
    step: int,
    shape: tuple[int, int, int],
    channels: int,
    sizes: int,
    weights: Floats,
    mixed: Floats,
) -> None:
    """Weigh the sizes of one patch. It begins at `start`, and its points lie `step` apart."""
    row, layer, layers = shape
    u = np.uint64
    for depth in range(layers):
        for down in range(4):
            for channel in range(channels):
                at = start + (depth * layer + down * row) * step + channel * sizes
                first = second = third = fourth = 0.0
                for size in range(sizes):
                    weight = weights[u(size)]
                    first += weight * coefficients[u(at + size)]
                    second += weight * coefficients[u(at + step + size)]
                    third += weight * coefficients[u(at + 2 * step + size)]
                    fourth += weight * coefficients[u(at + 3 * step + size)]
                to = channel * PATCH + 16 * depth + 4 * down
                mixed[u(to)], mixed[u(to + 1)] = first, second
                mixed[u(to + 2)], mixed[u(to + 3)] = third, fourth


@inlined
def _read(mixed: Floats, channel: int, cell: tuple[Any, ...]) -> Reading:
    _, (_, _, layers), across, down, deep = cell
    value = slope_d = slope_g = slope_b = 0.0
    for depth in range(4):
        if depth < layers:
            flat = patch(mixed, channel * PATCH + 16 * depth, 4, across, down)
            value += deep[0][depth] * flat[0]
            slope_d += deep[0][depth] * flat[1]
            slope_g += deep[0][depth] * flat[2]
            slope_b += deep[1][depth] * flat[0]
    return value, slope_d, slope_g, slope_b


@compiled
def stamp_currents(volumes: Volumes, x: Floats, jacobian: Floats, residual: Floats) -> bool:
    """Add the currents at the voltages `x`, and their slopes. False if `x` leaves a table.

    Beyond a table the current goes on in a straight line, which leads Newton's method back.
    """
    outside = 0.0
    for index in range(len(volumes.transistors)):
        record: Any = volumes.transistors[index]
        spot: Any = volumes.places[index]
        if spot.table < 0:
            continue
        table: Any = volumes.tables[spot.table]
        drain, source, vds, fractions, rates, beyond = _bias(record, table, spot, x)
        cell = _locate(fractions, table.fine_drain, table.fine_gate, table.fine_bulk)
        mixed, count = volumes.patches[index], table.conducting
        if cell[0] != spot.patch:  # The last steps of Newton's method stay in one patch.
            spot.patch, sizes = cell[0], table.widths * table.lengths
            start, weights = table.currents + cell[0] * count * sizes, volumes.weights[index]
            _mix(volumes.coefficients, start, count * sizes, cell[1], count, sizes, weights, mixed)
        outside += beyond[0] + beyond[1] + abs(beyond[2])
        width, body = spot.width, -spot.body * rates[2] / table.per_bulk
        for channel in range(count):
            read = _read(mixed, channel, cell)
            current, gds, gm = read[0] * width, read[1] * rates[0], read[2] * rates[1]
            gmb = read[3] * rates[2] + gm * body
            if channel == 0:
                inverse = 1 / math.sqrt(vds * vds + SATURATION * SATURATION)
                level = math.exp(read[0]) * spot.level * inverse
                current = level * vds
                gds = gds * current + level * (SATURATION * inverse) ** 2
                gm, gmb = gm * current, gmb * current
            else:
                gds, gm, gmb = gds * width, gm * width, gmb * width
            current += gds * beyond[0] + gm * beyond[1] + gmb * beyond[2]
            leaking = record.gate if channel * table.first_leak == 1 else record.bulk
            # Half of what leaks into the gate or the bulk leaves by the drain.
            for leg in range(2 if channel else 1):
                node = drain if leg or not channel else leaking
                share = -0.5 if leg else 1.0
                residual[node] += share * current * record.polarity
                residual[source] -= share * current * record.polarity
                stamp(jacobian, node, source, drain, share * gds)
                stamp(jacobian, node, source, record.gate, share * gm)
                stamp(jacobian, node, source, record.bulk, share * gmb)
    return outside == 0


@inlined
def _on_coarse_grid(
    record: Any, table: Any, spot: Any, x: Floats
) -> tuple[int, int, float, tuple[Any, ...]]:
    """The nodes that act as drain and source, Vds, and the bias's cell of the coarse grid."""
    drain, source, vds, fractions, _, _ = _bias(record, table, spot, x)
    cell = _locate(fractions, table.coarse_drain, table.coarse_gate, table.coarse_bulk)
    return drain, source, vds, cell


@compiled
def stamp_capacitances(volumes: Volumes, x: Floats, matrix: Floats) -> None:
    """Add each transistor's capacitance matrix at the voltages `x`."""
    for index in range(len(volumes.transistors)):
        record: Any = volumes.transistors[index]
        spot: Any = volumes.places[index]
        if spot.table < 0:
            continue
        table: Any = volumes.tables[spot.table]
        drain, source, _, cell = _on_coarse_grid(record, table, spot, x)
        nodes, side = (drain, record.gate, record.bulk), table.terminals
        sizes, count = table.widths * table.lengths, side * side
        first = 0 if drain == record.drain else table.channels - count
        step, weights = table.channels * sizes, volumes.weights[index]
        start = table.capacitances + cell[0] * step + first * sizes
        _mix(volumes.coefficients, start, step, cell[1], count, sizes, weights, volumes.scratch)
        for entry in range(count):
            value = _read(volumes.scratch, entry, cell)[0] * spot.width
            stamp(matrix, nodes[entry // side], source, nodes[entry % side], value)


@compiled
def read_noise(volumes: Volumes, x: Floats, densities: Floats) -> None:
    """Fill a row per transistor with its white noise, and its flicker noise at 1 Hz, in A²/Hz."""
    for index in range(len(volumes.transistors)):
        spot: Any = volumes.places[index]
        if spot.table < 0:
            continue
        table: Any = volumes.tables[spot.table]
        _, _, vds, cell = _on_coarse_grid(volumes.transistors[index], table, spot, x)
        sizes, alone = table.widths * table.lengths, volumes.patches[index]
        alone[0], spot.patch = 1.0, -1
        for channel in range(2):
            total = 0.0
            # Powers add, such as the gate resistance's to the channel's, so sizes mix as powers.
            for size in range(sizes):
                start = table.noise + (2 * cell[0] + channel) * sizes + size
                _mix(volumes.coefficients, start, 2 * sizes, cell[1], 1, 1, alone, volumes.scratch)
                total += volumes.weights[index, size] * math.exp(_read(volumes.scratch, 0, cell)[0])
            densities[index, channel] = max(total, 0.0) * spot.width
        densities[index, 1] *= vds * vds / (vds * vds + SATURATION * SATURATION)


@compiled
def read_traits(volumes: Volumes, x: Floats, traits: Floats) -> None:
    """Fill a row per transistor with Vds - Vdsat and the entry of the mismatch table, if known."""
    for index in range(len(volumes.transistors)):
        spot: Any = volumes.places[index]
        if spot.table < 0:
            continue
        table: Any = volumes.tables[spot.table]
        _, _, vds, cell = _on_coarse_grid(volumes.transistors[index], table, spot, x)
        sizes, weights, mixed = (
            table.widths * table.lengths,
            volumes.weights[index],
            volumes.scratch,
        )
        for column in range(2):
            if (start := table.mismatch if column else table.vdsat) >= 0:
                at = start + cell[0] * sizes
                _mix(volumes.coefficients, at, sizes, cell[1], 1, sizes, weights, mixed)
                value = _read(mixed, 0, cell)[0]
                traits[index, column] = value if column else vds - value
