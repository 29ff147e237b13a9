"""The bins of a MOSFET model: the ranges of W and L that each `.model` line is for."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.statements import Statement

BIN = re.compile(r"\.model \S+\.\d+ ")
"""The start of a line that defines one bin, such as `.model nch.3`."""
BOUND = re.compile(r"(?<=[ (])([wl]m(?:in|ax)) ?= ?(\{[^}]*\}|'[^']*'|[^\s)]+)")
_FUZZ = 1e-9
Bounds = tuple[float, float]


@dataclass(frozen=True)
class Bin:
    """In metres."""

    widths: Bounds
    lengths: Bounds
    line: Statement

    def holds(self, width: NDArray[np.float64], length: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each size lies in the bin or on its edge."""
        return within(width, self.widths) & within(length, self.lengths)


def within(sizes: NDArray[np.float64], bounds: Bounds) -> NDArray[np.bool_]:
    return (sizes >= bounds[0] * (1 - _FUZZ)) & (sizes <= bounds[1] * (1 + _FUZZ))


@dataclass(frozen=True)
class Geometry:
    """How ngspice reads the sizes of a deck."""

    scale: float
    """Metres in a unit of W or L."""
    per_finger: bool
    """Whether W / nf picks the bin, and not W."""
    upper_first: bool
    """Whether a size on an edge takes the bin above it, and not the first in the file."""

    @classmethod
    def of(cls, statements: Sequence[Statement], settings: Sequence[str]) -> "Geometry":
        is_hspice = any(re.match(r"set ngbehavior=.*(hs|spe)", each) for each in settings)
        options = {"scale": 1.0, "wnflag": float(is_hspice)}
        for line in (each for each in statements if each.keyword.startswith(".opt")):
            for key, text in re.findall(r" (scale|wnflag) ?= ?(\S+)", line.text):
                options[key] = evaluate(text, {})
                if math.isnan(options[key]):
                    raise line.error(f"give the {key} as a number.")
        return cls(options["scale"], options["wnflag"] != 0, is_hspice)


def read_bins(
    models: Sequence[Statement], values: Mapping[str, float], geometry: Geometry
) -> list[Bin]:
    """One model's bins, if any. A size on the edge between two belongs to the earlier one."""
    bins = []
    for line in models:
        given = _bounds(line.text)
        keys = "wmin", "wmax", "lmin", "lmax"
        bounds = [evaluate(given.get(key, ""), values) for key in keys]
        if BIN.match(line.text) and np.isfinite(bounds).all():
            bins.append(Bin((bounds[0], bounds[1]), (bounds[2], bounds[3]), line))
    if geometry.upper_first:
        bins.sort(key=lambda each: (-each.widths[0], -each.lengths[0]))
    return bins


@lru_cache(maxsize=8192)  # A bin's line is long, and is read for each corner and design.
def _bounds(text: str) -> dict[str, str]:
    return dict(BOUND.findall(text))
