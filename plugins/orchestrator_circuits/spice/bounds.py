"""Which bins of their models a netlist's transistors use. A size that has none is refused."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.spice.bins import BIN, Bounds, Geometry, read_bins, within
from orchestrator_circuits.spice.elements import Element
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist
from orchestrator_circuits.spice.outline import Outline
from orchestrator_circuits.spice.statements import Statement

_EDGE_METRES = 2e-9
"""ngspice counts a size within a nanometre of a bin's edge as lying on it."""
_log = logging.getLogger(__name__)


def check_bins(
    outline: Outline, geometry: Geometry, sized: Mapping[str, NDArray[np.float64]]
) -> None:
    """`sized` has each parameter's values over the designs to check."""
    if (netlist := _binned_netlist(outline)) is None:
        return
    scope, values = netlist.scope(sized), outline.values({})
    models = {each.reference: each.models for each in netlist.elements}
    known = {name: read_bins(lines, values, geometry) for name, lines in models.items()}
    for element in netlist.elements:
        if not (bins := known[element.reference]) or not {"w", "l"} <= element.values.keys():
            continue
        with np.errstate(all="ignore"):
            sizes = {key: np.atleast_1d(value(scope)) for key, value in element.values.items()}
            if element.when and not np.all(element.when(scope)):
                continue
        whole, length = sizes["w"] * geometry.scale, sizes["l"] * geometry.scale
        finger = whole / sizes.get("nf", 1)
        width = finger if geometry.per_finger else whole
        for keys, metres, ends in (
            (["w", "nf"] if geometry.per_finger else ["w"], width, [x.widths for x in bins]),
            (["l"], length, [x.lengths for x in bins]),
        ):
            if not within(metres, (np.min(ends), np.max(ends))).all():
                reads = {name for key in keys if key in sizes for name in element.values[key].names}
                names = [name for name in sized if netlist.following([name]) & reads]
                is_split = "nf" in keys and (sizes.get("nf", np.ones(1)) != 1).any()
                problem = _beyond(element, keys[0], bool(is_split), metres, np.array(ends))
                raise UserError(f"{problem} {_fix(names, bool(is_split), geometry)}")
        if any((each.holds(width, length) != each.holds(finger, length)).any() for each in bins):
            warn_once(
                _log,
                f"ngspice picks the bin of '{element.reference}' by the whole width, and not by "
                "that of a finger. If the kit means the latter, add '.option wnflag=1' to the "
                "netlist.",
            )


def unused_bins(outline: Outline, geometry: Geometry, sizes: Mapping[str, float]) -> set[Statement]:
    """The `.model` lines that ngspice would pick for no transistor of this one design."""
    if (netlist := _binned_netlist(outline)) is None:
        return set()
    scope, values = netlist.scope(sizes), outline.values(sizes)
    unused, used = set[Statement](), set[Statement]()
    for element in netlist.elements:
        bins = read_bins(element.models, values, geometry)
        with np.errstate(all="ignore"):
            given = {key: float(value(scope)) for key, value in element.values.items()}
        whole, length = (given.get(key, np.nan) * geometry.scale for key in "wl")
        # A user's `.spiceinit` decides whether the whole width or a finger's picks the bin.
        near = [
            each.line
            for each in bins
            for width in (whole, whole / (given.get("nf") or 1))
            if _is_near(width, each.widths) and _is_near(length, each.lengths)
        ]
        unused.update(each.line for each in bins)
        used.update(near or element.models)
    return unused - used


def _is_near(metres: float, bounds: Bounds) -> bool:
    return bounds[0] - _EDGE_METRES <= metres <= bounds[1] + _EDGE_METRES


def _binned_netlist(outline: Outline) -> Netlist | None:
    """The transistors, if a model has bins and their sizes can be told without ngspice."""
    if any(BIN.match(each.text) for each in outline.statements):
        with suppress(UserError):
            return parse_netlist(outline, kinds="m")
    return None


def _beyond(
    element: Element,
    key: str,
    is_split: bool,
    metres: NDArray[np.float64],
    ends: NDArray[np.float64],
) -> str:
    is_small = not within(metres, (ends.min(), np.inf)).all()
    size, bound = (metres.min(), ends.min()) if is_small else (metres.max(), ends.max())
    instance = element.name[2:].rpartition(".")[0] or element.name
    return (
        f"{instance}: {key.upper()}{' per finger' * is_split} can be {size * 1e6:.6g} um, and the "
        f"bins of '{element.reference}' have {key}{'min' if is_small else 'max'} = "
        f"{bound * 1e6:.6g} um."
    )


def _fix(names: Sequence[str], is_split: bool, geometry: Geometry) -> str:
    fix = f"Keep {' and '.join(names)} within that" if names else "Change it in the netlist"
    if len(names) > 1 and is_split:
        fix += ", or size the width of one finger, as in W={wf*nf}"
    unit = "metres, as in 1u" if geometry.scale == 1 else f"units of {geometry.scale * 1e6:g} um"
    return f"{fix}. This deck's sizes are in {unit}."
