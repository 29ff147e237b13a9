"""Refuses sizes that no bin of a transistor's model is for."""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.spice.bins import Geometry, read_bins, within
from orchestrator_circuits.spice.elements import Element
from orchestrator_circuits.spice.netlist import parse_netlist
from orchestrator_circuits.spice.outline import Outline

_log = logging.getLogger(__name__)


def check_bins(
    outline: Outline, geometry: Geometry, sized: Mapping[str, NDArray[np.float64]]
) -> None:
    """`sized` has each parameter's values over the designs to check."""
    if not any(re.match(r"\.model \S+\.\d+ ", each.text) for each in outline.statements):
        return
    try:
        netlist = parse_netlist(outline, kinds="m")
    except UserError:  # Only ngspice can tell this netlist's sizes.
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
