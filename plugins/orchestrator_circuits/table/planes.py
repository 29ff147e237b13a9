"""The fastest kind of table: one size of transistor, with its bulk tied to its source.

Currents and capacitances are tabulated finely over Vds and Vgs, and read as they are.
"""

import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import spline_filter1d

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.jit import compiled, inlined
from orchestrator_circuits.table.probing import Model, Probe
from orchestrator_circuits.table.splines import basis, patch, stamp

CURRENT_STEP = 0.01
CAPACITANCE_STEP = 0.02
# How far the axes reach below zero: a junction that is forward-biased by more is a fault.
REVERSE = 0.3
# A transistor's curves bend sharply at Vds = 0, so that axis is stretched there: it is even in
# Vds + STRETCH * Vds / hypot(Vds, KNEE).
STRETCH = 0.3
KNEE = 0.04
_VERSION = 2
_COARSER = round(CAPACITANCE_STEP / CURRENT_STEP)
_PADDING = 12
_log = logging.getLogger(__name__)
_RECORD = np.dtype(
    [(name, np.uint32) for name in ("drain", "gate", "source", "multiplier")]
    + [(name, np.int64) for name in ("currents", "capacitances", "conducting")]
    + [(name, np.int64) for name in ("drain_points", "gate_points")]
    + [("polarity", np.float64)]
)
"""A transistor's nodes, its multiplier's column, where its tables begin, and their axes."""


@dataclass(frozen=True)
class Device:
    """One transistor with a multiplier of 1. Its `repr` is its table's key in the cache."""

    model: Model
    geometry: tuple[tuple[str, float], ...]

    def biases(self, step: float) -> tuple[Floats, Floats]:
        """Vds and Vgs at the points of a table."""

        def axis(low: float, high: float) -> Floats:
            return np.linspace(low, high, round((high - low) / step) + 1)

        stretched = axis(-REVERSE - STRETCH, self.model.top + STRETCH)
        drain = np.zeros_like(stretched)
        for _ in range(30):
            radius = np.hypot(drain, KNEE)
            excess = drain + STRETCH * drain / radius - stretched
            drain -= excess / (1 + STRETCH * KNEE**2 / radius**3)
        return drain, axis(-REVERSE, self.model.top)


class Planes(NamedTuple):
    records: NDArray[np.void]
    currents: Floats
    """Cubic B-spline coefficients, with one more at each end of every axis."""
    capacitances: Floats


def device_table(device: Device) -> Arrays:
    """`currents[terminal, vgs, vds]` and `capacitances[vgs, vds, terminal, voltage]`."""

    def characterise() -> Arrays:
        geometry, model = dict(device.geometry), device.model
        _log.info(
            "Characterising '%s' of %s at %g °C with ngspice, once",
            *(model.name, model.card_name, model.temperature),
        )
        with closing(Probe(device.model)) as probe:
            drain, gate = device.biases(CURRENT_STEP)
            sweep = gate[0], CURRENT_STEP, len(gate)
            currents = probe.currents([(geometry, vds) for vds in drain], sweep, [(0, 0)], "dg")
            drain, gate = device.biases(CAPACITANCE_STEP)
            capacitances = probe.capacitances(geometry, drain, [(vgs, 0) for vgs in gate], "dg")
        return {
            "currents": currents[:, 0].astype(np.float32),
            "capacitances": capacitances.astype(np.float32),
        }

    steps = CURRENT_STEP, CAPACITANCE_STEP, REVERSE, STRETCH, KNEE
    return cached("device", (_VERSION, steps, device), characterise)


def pack(instances: Sequence[tuple[Device, Sequence[int], int]]) -> Planes:
    """From each transistor's device, its four nodes and its multiplier's column."""
    currents, capacitances = [np.empty(0)], [np.empty(0)]
    tails = {}
    for device in dict.fromkeys(device for device, _, _ in instances):
        table = device_table(device)
        # Many cards model no gate leakage, which halves the work.
        conducting = 1 + (np.abs(table["currents"][1]).max() > 1e-16)
        tails[device] = (
            *(sum(map(len, earlier)) for earlier in (currents, capacitances)),
            *(conducting, *table["currents"].shape[:0:-1], device.model.polarity),
        )
        currents.append(_spline(table["currents"].astype(np.float64)).ravel())
        capacitances.append(table["capacitances"].ravel())
    rows = [(*nodes[:3], column, *tails[device]) for device, nodes, column in instances]
    return Planes(np.array(rows, _RECORD), np.concatenate(currents), np.concatenate(capacitances))


def _spline(samples: Floats) -> Floats:
    for axis in (1, 2):
        # Continuing the slope past the ends keeps the filter's mirror from bending them.
        widths = [(_PADDING, _PADDING) if each == axis else (0, 0) for each in range(3)]
        padded = np.pad(samples, widths, mode="reflect", reflect_type="odd")
        kept = range(_PADDING - 1, _PADDING + samples.shape[axis] + 1)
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
def _bias(record: Any, x: Floats) -> tuple[float, float, float]:
    """Where Vds lies on its axis, how fast that moves with it, and Vgs."""
    base = x[record.source]
    vds, vgs = record.polarity * (x[record.drain] - base), record.polarity * (x[record.gate] - base)
    inverse = 1 / math.sqrt(vds * vds + KNEE * KNEE)
    rate = 1 + STRETCH * KNEE * KNEE * inverse * inverse * inverse
    return vds + STRETCH * vds * inverse, rate, vgs


@compiled
def stamp_currents(
    planes: Planes, values: Floats, x: Floats, jacobian: Floats, residual: Floats
) -> bool:
    """Add the currents at the voltages `x`, and their slopes. False if `x` leaves a table.

    Beyond a table the current goes on in a straight line, which leads Newton's method back.
    """
    beyond = 0.0
    for index in range(len(planes.records)):
        record: Any = planes.records[index]
        vds, rate, vgs = _bias(record, x)
        d, along_d, beyond_d = _locate(vds, -REVERSE - STRETCH, CURRENT_STEP, record.drain_points)
        g, along_g, beyond_g = _locate(vgs, -REVERSE, CURRENT_STEP, record.gate_points)
        across, down = basis(along_d, CURRENT_STEP), basis(along_g, CURRENT_STEP)
        stride = record.drain_points + 2
        multiplier, source = values[record.multiplier], record.source
        beyond += abs(beyond_d) + abs(beyond_g)
        for terminal in range(record.conducting):
            node = record.gate if terminal else record.drain
            at = record.currents + (terminal * (record.gate_points + 2) + g) * stride + d
            current, gds, gm = patch(planes.currents, at, stride, across, down)
            current = (current + gds * beyond_d + gm * beyond_g) * multiplier * record.polarity
            residual[node] += current
            residual[source] -= current
            stamp(jacobian, node, source, record.drain, multiplier * gds * rate)
            stamp(jacobian, node, source, record.gate, multiplier * gm)
    return beyond == 0


@compiled
def stamp_capacitances(planes: Planes, values: Floats, x: Floats, matrix: Floats) -> None:
    """Add each transistor's capacitance matrix at the voltages `x`, read linearly."""
    table = planes.capacitances
    for index in range(len(planes.records)):
        record: Any = planes.records[index]
        vds, _, vgs = _bias(record, x)
        drain_points = (record.drain_points - 1) // _COARSER + 1
        gate_points = (record.gate_points - 1) // _COARSER + 1
        d, along_d, _ = _locate(vds, -REVERSE - STRETCH, CAPACITANCE_STEP, drain_points)
        g, along_g, _ = _locate(vgs, -REVERSE, CAPACITANCE_STEP, gate_points)
        nodes = (record.drain, record.gate)
        down = 4 * drain_points
        at = record.capacitances + g * down + 4 * d
        for row in range(2):
            for column in range(2):
                near = table[at] + along_d * (table[at + 4] - table[at])
                far = table[at + down] + along_d * (table[at + down + 4] - table[at + down])
                value = values[record.multiplier] * (near + along_g * (far - near))
                stamp(matrix, nodes[row], record.source, nodes[column], value)
                at += 1
