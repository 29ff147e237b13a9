"""Reads what the tables know of each transistor at a design's operating point."""

import math
from collections.abc import Callable

import numpy as np

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.table.jit import entry_point, source_checksum
from orchestrator_circuits.table.packing import Volumes
from orchestrator_circuits.table.volumes import place, read_traits


def traits_at(volumes: Volumes, elements: Floats, points: Floats) -> Floats:
    """Vds - Vdsat, and then the entry of the mismatch table, each as `[design, transistor]`.

    They are NaN without a table or an operating point, and for a transistor with no copies.
    """
    traits = np.full((len(points), len(volumes.transistors), 2), np.nan)
    _fill(volumes, elements, points, traits)
    return np.moveaxis(traits, 2, 0)


def _filler(checksum: int) -> Callable[..., None]:
    @entry_point
    def fill(volumes: Volumes, elements: Floats, points: Floats, traits: Floats) -> None:
        assert checksum >= 0  # Puts the checksum in the key of numba's cache.
        for design in range(len(points)):
            if not math.isnan(points[design, 0]) and place(volumes, elements[design]):
                read_traits(volumes, points[design], traits[design])

    return fill


_fill = _filler(source_checksum())
