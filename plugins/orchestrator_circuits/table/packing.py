"""Packs the tables of families into the flat arrays that the compiled solver reads."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.cache import Arrays
from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.families import DRAIN_KNEE, GATE_KNEE, PHI, Family

PATCH = 64
"""The coefficients that a tricubic spline has at one point."""
_MAX_CHANNELS = 9
_NO_LEAK_AMPERES = 1e-17


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


_TRANSISTOR = np.dtype(
    _fields(np.uint32, "drain gate source bulk")
    + _fields(np.int64, "width length copies shift")  # the columns of a design's values
    + _fields(np.int64, "first_table tables")
    + _fields(np.float64, "polarity")
)
_TABLE = np.dtype(
    _fields(np.float64, "narrowest widest shortest longest fingers")  # the sizes that it is for
    + _fields(np.int64, "knots widths lengths")  # where its sizes begin, and their counts
    + _fields(np.float64, "width_power length_power")
    + _fields(np.int64, "terminals conducting first_leak channels")
    + _fields(np.int64, "currents capacitances noise vdsat mismatch")  # where each begins, or -1
    + _fields(np.int64, "fine_bulk fine_gate fine_drain coarse_bulk coarse_gate coarse_drain")
    + _fields(np.float64, "top below gate_start per_drain per_gate per_bulk per_square")
)
_PLACE = np.dtype(
    _fields(np.int64, "table patch") + _fields(np.float64, "width level threshold body")
)


class Volumes(NamedTuple):
    """The last four are memory for one design at a time."""

    transistors: NDArray[np.void]
    tables: NDArray[np.void]
    knots: Floats
    """Each table's widths and lengths, then each size's threshold and its slope."""
    coefficients: Floats
    """Of cubic B-splines, as `[vbs, overdrive, vds, channel, size]`."""
    places: NDArray[np.void]
    """Each transistor's table, and the patch of it that `patches` holds."""
    weights: Floats
    """`[transistor, size]`: how much each of the table's sizes counts."""
    patches: Floats
    """`[transistor, channel * PATCH]`: coefficients of currents, mixed by those weights."""
    scratch: Floats

    def for_another_thread(self) -> "Volumes":
        memory = "places", "weights", "patches", "scratch"
        return self._replace(**{name: getattr(self, name).copy() for name in memory})


class Placed(NamedTuple):
    """A transistor, as `pack` takes it."""

    nodes: Sequence[int]
    columns: Sequence[int]
    """Of its width, its length, its multiplier and the shift of its threshold."""
    families: tuple[Family, ...]
    """A design reads the first that is for its size."""


def pack(instances: Sequence[Placed], tables: Mapping[Family, Arrays]) -> Volumes:
    knots, blocks = [np.empty(0)], [np.empty(0)]
    rows = {family: _row(family, table, knots, blocks) for family, table in tables.items()}
    listed, transistors = list[tuple[float, ...]](), []
    for nodes, columns, families in instances:
        own = len(listed), len(families), families[0].model.polarity
        transistors.append((*nodes, *columns, *own))
        listed += [rows[family] for family in families]
    sizes = max((each["thresholds"].shape[1] for each in tables.values()), default=1)
    return Volumes(
        np.array(transistors, _TRANSISTOR),
        np.array(listed, _TABLE),
        np.concatenate(knots),
        np.concatenate(blocks),
        np.zeros(len(instances), _PLACE),
        np.zeros((len(instances), sizes)),
        np.zeros((len(instances), 3 * PATCH)),
        np.zeros(_MAX_CHANNELS * PATCH),
    )


def _row(
    family: Family, table: Arrays, knots: list[Floats], blocks: list[Floats]
) -> tuple[float, ...]:
    """A table's record. Its numbers are added to `knots` and `blocks`."""
    currents, capacitances = table["currents"], table["capacitances"]
    first_leak = 1
    if len(currents) == 3 and np.abs(currents[1]).max() * family.widths[0] < _NO_LEAK_AMPERES:
        currents, first_leak = currents[::2], 2
    starts = []
    for samples in (currents, capacitances, *map(table.get, ("noise", "vdsat", "mismatch"))):
        starts.append(-1 if samples is None else sum(map(len, blocks)))
        blocks += [] if samples is None else [_spline(samples)]
    first_knot, top = sum(map(len, knots)), family.model.top
    knots += [table["widths"], table["lengths"], table["thresholds"].ravel()]
    gate_start = -math.asinh(family.below / GATE_KNEE)
    return (
        *family.sizes_served(),
        *(family.fingers, first_knot, len(table["widths"]), len(table["lengths"])),
        *(*table["powers"], len(family.terminals), len(currents), first_leak, len(capacitances)),
        *(*starts, *currents.shape[2:], *capacitances.shape[2:], top, family.below, gate_start),
        1 / (math.sqrt(top + DRAIN_KNEE) - math.sqrt(DRAIN_KNEE)),
        1 / (math.asinh(top / GATE_KNEE) - gate_start),
        1 / (math.sqrt(PHI + top) - math.sqrt(PHI)),
        family.per_square,
    )


def _spline(samples: Floats) -> Floats:
    """Not-a-knot splines along the last three axes, which stay accurate up to their ends.

    Each axis gains a coefficient at either end, unless it has a single point.
    """
    for _ in range(3):
        if (points := samples.shape[-1]) > 1:
            system = np.zeros((points + 2, points + 2))
            for offset, weight in enumerate((1 / 6, 4 / 6, 1 / 6)):
                system[:points] += weight * np.eye(points, points + 2, offset)
            system[-2, :5] = system[-1, -5:] = 1, -4, 6, -4, 1
            solved = samples.reshape(-1, points) @ np.linalg.inv(system)[:, :points].T
            samples = solved.reshape(*samples.shape[:-1], -1)
        samples = np.moveaxis(samples, -1, -3)
    return samples.transpose(2, 3, 4, 0, 1).ravel()
