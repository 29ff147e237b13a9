"""The general kind of table: a transistor with body effect, over a range of widths and lengths.

Three choices keep it small. The gate axis is measured from the threshold, so that little is left
to vary with Vbs, W and L. The channel's current is stored as a logarithm. And each axis is
stretched where the curves bend.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.probing import Geometry, Model

# The axes are even in sqrt(Vds + DRAIN_KNEE), asinh(overdrive / GATE_KNEE) and sqrt(PHI - Vbs).
DRAIN_KNEE, GATE_KNEE, PHI = 0.01, 0.25, 0.8
SATURATION = 0.1
"""Currents are divided by Vds / hypot(Vds, SATURATION), which has their rough shape."""
Steps = tuple[float, float, int]
"""Steps along the drain and gate axes, and points along the bulk's."""
_FINE, _COARSE = (0.016, 0.05, 5), (0.04, 0.12, 4)
_TOLERANCE = 1.5e-3


class Fit(NamedTuple):
    """How the sizes to tabulate are chosen along W and along L."""

    samples: int
    most_knots: int
    tolerance: float
    last_resort: float
    """The error that is still accepted with the most knots."""
    edges: int = 1
    """With 2, W is tried at the greatest L as well as at the least, and so is L."""
    drains: tuple[float, ...] = (1 / 3,)
    """The Vds at which sizes are compared, as shares of the highest."""
    gate_step: float = 0.01
    overdrives: tuple[float, ...] = (-0.05, 0.05, 0.15, 0.3)
    weighs_capacitances: bool = True


@dataclass(frozen=True)
class Family:
    """Its `repr` is its table's key in the cache."""

    model: Model
    widths: tuple[float, float]
    lengths: tuple[float, float]
    others: tuple[tuple[str, float, float], ...]
    """Each other instance parameter, as a constant and a multiple of the width."""
    noisy: bool

    fine: ClassVar[Steps] = _FINE
    fine_if_leaky: ClassVar[Steps] = (*_FINE[:2], 9)
    """On a card that leaks, five bulk points leave a cascode's gain wrong by some percent."""
    coarse: ClassVar[Steps] = _COARSE
    least_leak: ClassVar[float] = 2e-11
    """In amperes. Less than this into the gate or the bulk is left out."""
    fit: ClassVar[Fit] = Fit(25, 9, _TOLERANCE, _TOLERANCE)
    per_square: ClassVar[float] = 0.0
    """If set, the channel's current is stored as a multiple of this times W / L."""

    @property
    def terminals(self) -> str:
        return "dgb"

    @property
    def fingers(self) -> int:
        """What a size of the table is multiplied by to give W."""
        return 1

    @property
    def below(self) -> float:
        """How far the gate's axis reaches under the threshold."""
        return self.model.top

    def capacitance_mixes(self, widths: Floats, lengths: Floats) -> Floats:
        """`[size, size]`: how much of each size's measured capacitances a size takes."""
        return np.eye(len(widths) * len(lengths))

    def sizes_served(self) -> tuple[float, float, float, float]:
        """The least and the greatest width, and then length, that may be read from the table."""
        return 0, math.inf, 0, math.inf

    def geometry(self, width: float, length: float) -> Geometry:
        others = {key: constant + slope * width for key, constant, slope in self.others}
        return {"w": width, "l": length} | others

    def covers(self, other: "Family") -> bool:
        pairs = (self.widths, other.widths), (self.lengths, other.lengths)
        is_alike = (self.model, self.others) == (other.model, other.others)
        return is_alike and all(own[0] <= its[0] and its[1] <= own[1] for own, its in pairs)

    def axes(self, steps: Steps) -> tuple[Floats, Floats, Floats]:
        """Vds, the stretched overdrive, and the stretched Vbs."""
        top = self.model.top

        def axis(low: float, high: float, step: float) -> Floats:
            return np.linspace(low, high, math.ceil((high - low) / step) + 1)

        drain = axis(math.sqrt(DRAIN_KNEE), math.sqrt(top + DRAIN_KNEE), steps[0]) ** 2 - DRAIN_KNEE
        ends = -math.asinh(self.below / GATE_KNEE), math.asinh(top / GATE_KNEE)
        layers = steps[2] if "b" in self.terminals else 1
        bulk = np.linspace(math.sqrt(PHI), math.sqrt(PHI + top), layers)
        return drain.clip(1e-5), axis(*ends, steps[1]), bulk

    def unit(self, geometry: Geometry) -> float:
        """What the channel's current is divided by in the table."""
        return geometry["w"] * (self.per_square / geometry["l"] if self.per_square else 1)
