"""Has ngspice make the table of one family, at as few sizes as its others follow from."""

import itertools
import math
from contextlib import closing

import numpy as np
from scipy.interpolate import CubicSpline

from orchestrator_circuits.circuit.cache import Arrays, cached, stored
from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.table.families import (
    DRAIN_KNEE,
    GATE_KNEE,
    PHI,
    SATURATION,
    Family,
    Steps,
)
from orchestrator_circuits.table.probing import Biases, Geometry, Probe

_THRESHOLD_AMPERES = 1e-7
_LEAST_AMPERES = 1e-14
_VERSION = 1


def _recipe(family: Family) -> object:
    # The shipped tables are stored under a key that has the tolerance alone.
    tolerance = family.fit.tolerance if family.fit == Family.fit else family.fit
    steps = family.fine, family.coarse, DRAIN_KNEE, GATE_KNEE, PHI, SATURATION, tolerance
    return _VERSION, steps, family


def stored_table(family: Family) -> Arrays | None:
    return stored("family", _recipe(family))


def family_table(family: Family) -> Arrays:
    """Tables per unit of width, as `[channel, size, vbs, overdrive, vds]`.

    `currents`: the channel's logarithm; then, if they leak, the gate's and the bulk's.
    `capacitances`: one for each two terminals; and as many more with
    drain and source exchanged, if those differ.
    `noise`: the logarithms of the white and of the flicker noise, whose `exponent` is given too.
    A size is a pair of `widths` and `lengths`; `powers` says on which scale each is interpolated.
    `thresholds` has each size's as a constant and a multiple of the stretched Vbs.
    """

    def characterise() -> Arrays:
        with closing(Probe(family.model)) as probe:
            widths, across = _knots(probe, family, "W")
            lengths, along = _knots(probe, family, "L")
            sizes = [family.geometry(*size) for size in itertools.product(widths, lengths)]
            tables, fine = [_currents(probe, family, sizes[0], family.fine)], family.fine
            leak = np.abs(tables[0]["currents"][1:]).max() * widths[0]
            if (is_leaky := leak >= family.least_leak) and family.fine_if_leaky != fine:
                tables, fine = [], family.fine_if_leaky
            tables += [_currents(probe, family, size, fine) for size in sizes[len(tables) :]]
            mixes = family.capacitance_mixes(widths, lengths)
            measured = np.flatnonzero(mixes.any(axis=0))
            farads = [_capacitances(probe, family, sizes[n], tables[n]) for n in measured]
            for size, table in zip(sizes, tables, strict=True):
                table |= _noise(probe, family, size, table) if family.noisy else {}
        arrays = {key: np.stack([each[key] for each in tables], axis=1) for key in tables[0]}
        arrays["capacitances"] = np.einsum("sm,mc...->cs...", mixes[:, measured], farads, order="C")
        if not is_leaky:
            arrays["currents"] = arrays["currents"][:1]
        for key in arrays.keys() & {"currents", "capacitances", "noise"}:
            arrays[key] = arrays[key].astype(np.float32)
        # Four digits are more than a capacitance needs, and the zeros compress.
        arrays["capacitances"] = (arrays["capacitances"].view(np.uint32) & 0xFFFFFF00).view("f4")
        return arrays | {"widths": widths, "lengths": lengths, "powers": np.array([across, along])}

    return cached("family", _recipe(family), characterise)


def size_weights(knots: Floats, power: float, sizes: Floats) -> Floats:
    """`[size, knot]` for the polynomial through the knots, in a power of the size.

    A power of 0 means its logarithm. A power of 1 begins with a term in 1 / size, which suits a
    model with inner resistances: what they add to a capacitance grows as a power of the width.
    """
    weights = knots / sizes[:, None] if power == 1 else np.ones((len(sizes), len(knots)))
    known, wanted = (np.log(each) if power == 0 else each**power for each in (knots, sizes))
    for one, other in itertools.permutations(range(len(knots)), 2):
        weights[:, one] *= (wanted - known[other]) / (known[one] - known[other])
    return weights


def _currents(probe: Probe, family: Family, geometry: Geometry, fine: Steps) -> Arrays:
    width, top, terminals = geometry["w"], family.model.top, family.terminals
    drain, gate, bulk = family.axes(fine)
    volts = np.arange(-0.5, 1.5 * top, 0.02)
    ends = [(0, 0), (-top, 0)]
    ramps = probe.currents([(geometry, top / 3)], (volts[0], 0.02, len(volts)), ends, "dgb")
    levels = [_threshold(volts, ramp, geometry) for ramp in _channel(ramps)[:, :, 0]]
    slope, constant = np.polyfit(np.sqrt([PHI, PHI + top]), levels, 1)

    layers = [(PHI - root**2, constant + slope * root) for root in bulk]
    sweep = gate[0], gate[1] - gate[0], len(gate)
    copies = [(geometry, vds) for vds in drain]
    currents = probe.currents(copies, sweep, layers, terminals, GATE_KNEE)
    channel = (_channel(currents) / _shape(drain)).clip(_LEAST_AMPERES) / family.unit(geometry)
    return {
        "thresholds": np.array([constant, slope]),
        "currents": np.array([np.log(channel), *currents[1:] / width]),
    }


def _coarse_biases(family: Family, table: Arrays) -> tuple[Floats, Biases, tuple[int, ...]]:
    """Vds, the pairs of Vgs and Vbs about the table's threshold, and the shape that they make."""
    (drain, gate, bulk), (constant, slope) = family.axes(family.coarse), table["thresholds"]
    overdrives = GATE_KNEE * np.sinh(gate)
    biases = [(constant + slope * root + u, PHI - root**2) for root in bulk for u in overdrives]
    return drain, biases, (len(bulk), len(gate), len(drain))


def _capacitances(probe: Probe, family: Family, geometry: Geometry, table: Arrays) -> Floats:
    drain, biases, shape = _coarse_biases(family, table)
    sides = {"ad": "as", "pd": "ps", "nrd": "nrs"}
    sides |= {source: drain for drain, source in sides.items()}
    mirrored = {sides.get(key, key): value for key, value in geometry.items()}
    # With the bulk on the source, drain and source hardly change places: a junction would conduct.
    is_alike = mirrored == geometry or "b" not in family.terminals
    matrices = [
        probe.capacitances(each, drain, biases, family.terminals).reshape(*shape, -1)
        for each in ([geometry] if is_alike else [geometry, mirrored])
    ]
    return np.asarray(np.moveaxis(np.concatenate(matrices, axis=3), 3, 0) / geometry["w"])


def _noise(probe: Probe, family: Family, geometry: Geometry, table: Arrays) -> Arrays:
    drain, biases, shape = _coarse_biases(family, table)
    white, flicker, exponent = probe.noise(geometry, drain, biases)
    densities = np.array([white, flicker / _shape(drain) ** 2]).clip(1e-40) / geometry["w"]
    return {"noise": np.log(densities).reshape(2, *shape), "exponent": np.array([exponent])}


def _channel(currents: Floats) -> Floats:
    """With half of the leakage on each side, what is left has the sign of Vds."""
    channel: Floats = currents[0] + currents[1:].sum(axis=0) / 2
    return channel


def _shape(vds: Floats) -> Floats:
    return vds / np.hypot(vds, SATURATION)


def _threshold(volts: Floats, currents: Floats, geometry: Geometry) -> float:
    """The Vgs of a fixed current per square. It need only vary smoothly with the size."""
    levels = np.log(currents.clip(_LEAST_AMPERES) * geometry["l"] / geometry["w"])
    levels -= math.log(_THRESHOLD_AMPERES)
    crossings = CubicSpline(volts, levels).roots(extrapolate=False)
    return float(crossings[-1]) if len(crossings) else 0.0


def _knots(probe: Probe, family: Family, name: str) -> tuple[Floats, float]:
    """The fewest sizes from which all others follow, and the power to interpolate them in."""
    order, fit = 1 if name == "W" else -1, family.fit
    ends, others = (family.widths, family.lengths)[::order]
    if ends[0] == ends[1]:
        return np.array(ends[:1]), 0.0
    sizes = np.geomspace(*ends, fit.samples)
    edges = [
        _traits(probe, family, [family.geometry(*(size, other)[::order]) for size in sizes], drain)
        for other in dict.fromkeys(others[: fit.edges])
        for drain in fit.drains
    ]
    traits, scales = np.concatenate(edges, axis=2)
    between = CubicSpline(np.log(sizes), traits)

    def error(power: float, knots: Floats) -> float:
        guesses = size_weights(knots, power, sizes) @ between(np.log(knots))
        return float(np.abs((guesses - traits) / scales).max())

    for count in range(2, fit.most_knots + 1):
        fractions = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
        fits = []
        for power in (0.0, -0.5, -1.0):
            first, last = np.log(ends) if power == 0 else np.power(ends, power)
            spread = first + (last - first) * fractions
            knots = np.exp(spread) if power == 0 else spread ** (1 / power)
            fits.append((power, knots))
        fits.append((1.0, np.geomspace(*ends, count)))
        power, knots = min(fits, key=lambda each: error(*each))
        if error(power, knots) < (fit.tolerance if count < fit.most_knots else fit.last_resort):
            return knots, power
    raise NeedsNgspiceError(
        f"The model '{probe.model.name}' of {probe.model.card_name} does not vary smoothly enough "
        f"from {name}={ends[0]:g} to {ends[1]:g} for the table simulator. "
        "Narrow the range, size it by m=, or use simulator=ngspice."
    )


def _traits(
    probe: Probe, family: Family, geometries: list[Geometry], drain: float
) -> tuple[Floats, Floats]:
    """What an amplifier depends on at each size, and what an error in it counts against."""
    top, step = probe.model.top, family.fit.gate_step
    volts, drains = np.arange(-0.5, top + 0.5, step), (top * drain, top * drain + 0.05)
    copies = [(each, vds) for each in geometries for vds in drains]
    ramps = _channel(probe.currents(copies, (volts[0], step, len(volts)), [(0, 0)], "dgb"))[0].T
    rows, scales = [], []
    for geometry, pair in zip(geometries, ramps.reshape(-1, 2, len(volts)), strict=True):
        threshold = _threshold(volts, pair[0], geometry)
        levels = np.log(pair.clip(_LEAST_AMPERES) / family.unit(geometry))
        low, high = CubicSpline(volts, levels, axis=1)(threshold + np.array(family.fit.overdrives))
        slopes = (high - low) / 0.05
        rows.append([threshold, *low, *slopes])
        # In weak inversion 40 mV of threshold is a factor of e in the current.
        scales.append([0.04, *np.ones(len(low)), *np.abs(slopes).clip(1e-2)])
        if family.fit.weighs_capacitances:
            bias = np.array(drains[:1]), [(threshold + 0.15, 0)]
            farads = probe.capacitances(geometry, *bias, "dg").ravel() / geometry["w"]
            rows[-1] += [*farads]
            scales[-1] += [*2 * np.abs(farads).clip(np.abs(farads[-1]) + 1e-15)]
    return np.array(rows), np.array(scales)
