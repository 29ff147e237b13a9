"""Two further tables of a family, which only some circuits need.

Each is `[1, size, vbs, overdrive, vds]` on the family's coarse axes.
"""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.progress import in_parallel
from orchestrator_circuits.spice.expressions import Expression, apply, constant
from orchestrator_circuits.table.families import GATE_KNEE, PHI, Family
from orchestrator_circuits.table.kit_transistors import Part
from orchestrator_circuits.table.probing import Geometry, Model, Probe
from orchestrator_circuits.table.random_devices import (
    SMALL_NUDGE,
    RandomDevice,
    in_bin_of,
    random_model,
    with_picks,
)

_VERSION = 1
_GATE_STEP_VOLTS = 2e-4
_OVERDRIVES = -0.25, 1.0
"""Mismatch is read between these. Beyond them the gate has little hold on the current."""
_LEAST_VOLTS = 1e-12


def add_vdsat(tables: dict[Family, Arrays]) -> None:
    made = in_parallel(lambda each: _vdsat(each, tables[each]), list(tables), "tables of Vdsat")
    for family, volts in zip(tables, made, strict=True):
        tables[family] = tables[family] | {"vdsat": volts}


def add_mismatch(
    tables: dict[Family, Arrays], parts: Sequence[Part], random: Circuit
) -> list[Expression]:
    """Gives each part's factor from Pelgrom's coefficient to the deviation of its threshold."""
    models, devices = dict[str, Model](), dict[Family, RandomDevice]()
    for element, *_, families in parts:
        for family in (each for each in families if element.letter and each not in devices):
            if element.reference not in models:
                models[element.reference] = random_model(random, element, family.model)
            devices[family] = with_picks(in_bin_of(family, models[element.reference], random), 4)
    made = in_parallel(
        lambda each: _mismatch(each, tables[each], devices[each]), [*devices], "tables of mismatch"
    )
    for family, logarithms in zip(devices, made, strict=True):
        tables[family] = tables[family] | {"mismatch": logarithms}
    factors = []
    for element, *_, (first, *_) in parts:
        factor = apply(
            lambda w, length: (w * length) ** -0.5, *map(element.values.__getitem__, "wl")
        )
        for key in (
            element.values.keys() - first.geometry(1, 1).keys() - {"nf"} if element.letter else ()
        ):
            power = constant(_multiplier_power(first, tables[first], devices[first], key))
            factor = apply(np.multiply, factor, apply(np.power, element.values[key], power))
        factors.append(factor)
    return factors


def _vdsat(family: Family, table: Arrays) -> Floats:
    """Vdsat, plus what the device's resistances drop, so that it compares with the outer Vds."""

    def measure() -> Arrays:
        drain, gate, bulk = family.axes(family.coarse)
        sweep, parts = (gate[0], gate[1] - gate[0], len(gate)), []
        with closing(Probe(family.model)) as probe:
            for geometry, (level, slope) in _sizes(family, table):
                layers = [(PHI - root**2, level + slope * root) for root in bulk]
                copies = [(geometry, vds) for vds in drain]
                parts.append(drain - probe.headrooms(copies, sweep, layers, GATE_KNEE))
        return {"volts": np.array([parts], np.float32)}

    return cached("vdsat", (_VERSION, family, family.coarse, _knots(table)), measure)["volts"]


def _mismatch(family: Family, table: Arrays, device: RandomDevice) -> Floats:
    """The logarithm of Pelgrom's coefficient: the deviation of the gate voltage that a current
    needs, times the root of W * L. It sums up all of the device's random sources."""
    drain, gate, bulk = family.axes(family.coarse)

    def measure() -> Arrays:
        with closing(Probe(device.model)) as probe:
            rows = [
                _gate_deviations(probe, device, family, geometry, threshold)
                * np.sqrt(geometry["w"] * geometry["l"])
                for geometry, threshold in _sizes(family, table)
            ]
        return {"logarithms": np.log(rows)}

    recipe = _VERSION, replace(family, model=device.model), family.coarse, _knots(table)
    logarithms = cached("mismatch", recipe, measure)["logarithms"][None, :, None, :, None]
    return np.broadcast_to(logarithms, (1, logarithms.shape[1], len(bulk), len(gate), len(drain)))


def _multiplier_power(family: Family, table: Arrays, device: RandomDevice, key: str) -> float:
    """How the deviation goes with an argument such as `mult`: as this power of it."""

    def measure() -> Arrays:
        geometry, threshold = _sizes(family, table)[0]
        with closing(Probe(device.model)) as probe:
            single, triple = (
                _gate_deviations(probe, device, family, {**geometry, key: count}, threshold)
                for count in (1, 3)
            )
        return {"power": np.median(np.log(triple / single)) / np.log([3])}

    recipe = _VERSION, replace(family, model=device.model), key
    return float(cached("multiplier", recipe, measure)["power"][0])


def _gate_deviations(
    probe: Probe, device: RandomDevice, family: Family, geometry: Geometry, threshold: Floats
) -> Floats:
    """In volts, at each overdrive of the coarse axis, in saturation and with no body bias."""
    gate, level = family.axes(family.coarse)[1], threshold[0] + threshold[1] * np.sqrt(PHI)
    copies = [({**geometry, **each}, family.model.top / 2) for each in device.picks]
    sweep, layers = (
        (gate[0], gate[1] - gate[0], len(gate)),
        [(0, level), (0, level + _GATE_STEP_VOLTS)],
    )
    usual, raised = probe.currents(copies, sweep, layers, "d", GATE_KNEE)[0]
    overdrives = GATE_KNEE * np.sinh(gate)
    transconductance = (raised - usual)[:, 0] / _GATE_STEP_VOLTS
    is_read = (
        (overdrives >= _OVERDRIVES[0]) & (overdrives <= _OVERDRIVES[1]) & (transconductance > 0)
    )
    changes = np.linalg.norm(usual[:, 1:] - usual[:, :1], axis=1) / SMALL_NUDGE
    deviations = changes[is_read] / transconductance[is_read]
    return np.asarray(np.interp(overdrives, overdrives[is_read], deviations).clip(_LEAST_VOLTS))


def _sizes(family: Family, table: Mapping[str, Floats]) -> list[tuple[Geometry, Floats]]:
    """Each size of the table, with its threshold and that one's slope."""
    sizes = itertools.product(table["widths"], table["lengths"])
    return [(family.geometry(*x), own) for x, own in zip(sizes, table["thresholds"].T, strict=True)]


def _knots(table: Arrays) -> list[list[float]]:
    return [table[key].tolist() for key in ("widths", "lengths")]
