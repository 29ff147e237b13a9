"""The tables of a kit's transistors: one for each cell of a fixed lattice of widths and lengths.

A model has a kink at the edge of each bin, so cells end there. The lattice does not depend on the
circuit, so circuits share the cells that they both need.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.spice.bins import Bin, Bounds
from orchestrator_circuits.table.families import Family, Fit, Steps
from orchestrator_circuits.table.probing import Geometry

_WIDEST_RATIO = 4.0
_FUZZ = 1e-9
_BELOW_THRESHOLD_VOLTS = 0.7


@dataclass(frozen=True)
class Cell(Family):
    """Its widths are those that pick a bin: W divided by `finger_count`."""

    inverses: tuple[tuple[str, float], ...] = ()
    """The part of an instance parameter that falls as 1 / W, as `nrd` does."""
    finger_count: int = 1
    is_tied: bool = False
    """Whether the bulk is tied to the source, which saves an axis."""

    fine: ClassVar[Steps] = (0.028, 0.1, 6)
    fine_if_leaky: ClassVar[Steps] = fine
    coarse: ClassVar[Steps] = (0.09, 0.25, 4)
    least_leak: ClassVar[float] = 1e-17
    """A kit's devices come in hundreds of copies, whose leaks add up."""
    # A kit's parameters are clamped here and there, and no polynomial follows such a kink closely.
    fit: ClassVar[Fit] = Fit(
        samples=13,
        most_knots=8,
        tolerance=4e-3,
        last_resort=0.1,
        edges=2,
        gate_step=0.04,
        drains=(0.2, 0.7),
        overdrives=(-0.05, 0.1, 0.3, 0.8),
        weighs_capacitances=False,
    )
    per_square: ClassVar[float] = 1e-7

    @property
    def terminals(self) -> str:
        return "dg" if self.is_tied else "dgb"

    @property
    def fingers(self) -> int:
        return self.finger_count

    @property
    def below(self) -> float:
        return min(_BELOW_THRESHOLD_VOLTS, self.model.top)

    def geometry(self, width: float, length: float) -> Geometry:
        sizes = dict(super().geometry(whole := width * self.fingers, length))
        return sizes | {key: sizes[key] + part / whole for key, part in self.inverses}

    def capacitance_mixes(self, widths: Floats, lengths: Floats) -> Floats:
        """Capacitances are slow to measure, so they are interpolated linearly in 1 / W and L."""

        def between_ends(places: Floats) -> Floats:
            mix = np.zeros((len(places), len(places)))
            far = (places - places[0]) / (places[-1] - places[0] or 1)
            mix[:, 0] += 1 - far
            mix[:, -1] += far
            return mix

        return np.asarray(np.kron(between_ends(1 / widths), between_ends(lengths)))

    def sizes_served(self) -> tuple[float, float, float, float]:
        (narrow, wide), (short, long), less, more = self.widths, self.lengths, 1 - _FUZZ, 1 + _FUZZ
        return narrow * less, wide * more, short * less, long * more

    def holds(self, width: float, length: float) -> bool:
        narrow, wide, short, long = self.sizes_served()
        return narrow <= width <= wide and short <= length <= long


def lattice(whole: Cell, bins: Sequence[Bin], scale: float) -> tuple[Cell, ...]:
    """The cells that cover the sizes of `whole`. A size on an edge belongs to the earlier cell."""
    cells: list[Cell] = []
    for each in list[Bin | None](bins) or [None]:
        model, edges = whole.model, (whole.widths, whole.lengths)
        if each is not None:
            model = model.in_bin(each.line.text, [other.line.text for other in bins])
            edges = _scaled(each.widths, scale), _scaled(each.lengths, scale)
        pieces = _pieces(edges[0], whole.widths), _pieces(edges[1], whole.lengths)
        for widths, lengths in itertools.product(*pieces):
            corners = list(itertools.product(widths, lengths))
            if not any(all(cell.holds(*corner) for corner in corners) for cell in cells):
                cells.append(replace(whole, model=model, widths=widths, lengths=lengths))
    return tuple(cells)


def rounded(value: float, digits: int = 12) -> float:
    return float(f"{value:.{digits}g}")


def _scaled(bounds: Bounds, scale: float) -> Bounds:
    return rounded(bounds[0] / scale), rounded(bounds[1] / scale)


def _pieces(edges: Bounds, wanted: Bounds) -> Iterator[Bounds]:
    """The parts of a bin that reach into `wanted`. One that only touches it is a single size."""
    low, high = edges[0] if edges[0] > 0 else wanted[0], edges[1]
    if low > high:
        return
    count = max(math.ceil(math.log(high / low, _WIDEST_RATIO) - _FUZZ), 1)
    pieces = list(itertools.pairwise(map(rounded, np.geomspace(low, high, count + 1))))
    shared = [(max(start, wanted[0]), min(end, wanted[1])) for start, end in pieces]
    wide = [piece for piece, (start, end) in zip(pieces, shared, strict=True) if start < end]
    yield from wide or [(start, end) for start, end in shared if start == end][:1]
