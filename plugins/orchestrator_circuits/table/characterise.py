"""Has ngspice tabulate one transistor's currents and capacitances.

Voltages are measured from the source and, like currents, are negated for a PMOS, so both kinds
read alike. Terminals and voltages are in the order drain, gate, bulk. A device whose bulk is tied
to its source has only the first two, and one point on the bulk axis.
"""

import logging
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.cache import Arrays, cached
from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.ngspice.session import OPTIONS, Session, Step, refusal

CURRENT_STEP = 0.01
CAPACITANCE_STEP = 0.02
BULK_STEP = 0.1
# How far the axes reach below zero: a junction that is forward-biased by more is a fault.
REVERSE = 0.3
# A transistor's curves bend sharply at Vds = 0, so that axis is stretched there: it is even in
# Vds + STRETCH * Vds / hypot(Vds, KNEE).
STRETCH = 0.3
KNEE = 0.04
_PROBE_HZ = 1e6
_POINTS_AT_ONCE = 10
_TIMEOUT_SECONDS = 120.0
_VERSION = 1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    """One transistor with a multiplier of 1. Its `repr` is its table's key in the cache."""

    model: str
    polarity: int
    geometry: tuple[tuple[str, float], ...]
    body_effect: bool
    top: float
    """The highest voltage on an axis; a multiple of 0.1 V."""
    card: tuple[str, ...]
    card_name: str = field(repr=False)

    @property
    def terminals(self) -> str:
        return "dgb" if self.body_effect else "dg"

    def axes(self, step: float) -> tuple[Floats, Floats, Floats]:
        """The even points of stretched Vds, of Vgs and of Vbs."""

        def axis(low: float, high: float, step: float) -> Floats:
            return np.linspace(low, high, round((high - low) / step) + 1)

        drain = axis(-REVERSE - STRETCH, self.top + STRETCH, step)
        if not self.body_effect:
            return drain, axis(-REVERSE, self.top, step), np.zeros(1)
        return drain, axis(-self.top, self.top, step), axis(-self.top, REVERSE, BULK_STEP)

    def biases(self, step: float) -> tuple[Floats, Floats, Floats]:
        """The true voltages of the drain, the gate and the bulk at the points of `axes`."""
        stretched, gate, bulk = self.axes(step)
        drain = np.zeros_like(stretched)
        for _ in range(30):
            radius = np.hypot(drain, KNEE)
            excess = drain + STRETCH * drain / radius - stretched
            drain -= excess / (1 + STRETCH * KNEE**2 / radius**3)
        return self.polarity * drain, self.polarity * gate, self.polarity * bulk


def device_table(device: Device) -> Arrays:
    """`currents[terminal, vbs, vgs, vds]` and `capacitances[vbs, vgs, vds, terminal, voltage]`."""

    def characterise() -> Arrays:
        _log.info("Characterising '%s' of %s with ngspice, once", device.model, device.card_name)
        return {
            "currents": _currents(device).astype(np.float32),
            "capacitances": _capacitances(device).astype(np.float32),
        }

    steps = CURRENT_STEP, CAPACITANCE_STEP, BULK_STEP, REVERSE, STRETCH, KNEE
    return cached("device", (_VERSION, steps, device), characterise)


def _currents(device: Device) -> Floats:
    drain, gate, bulk = device.biases(CURRENT_STEP)
    step = device.polarity * CURRENT_STEP
    # Half a step more keeps rounding from dropping the last point.
    sweep = f"dc vgate {gate[0]} {gate[-1] + step / 2} {step}"
    elements, reads = _row(device, drain, ["none"])
    requests: list[list[Step]] = [
        [("run", f"alter vbulk dc={vbs:.9f}"), ("run", sweep), *reads] for vbs in bulk
    ]
    currents: Floats = -device.polarity * _ask(device, elements, requests)
    return currents.reshape(len(bulk), len(drain), -1, len(gate)).transpose(2, 0, 3, 1)


def _capacitances(device: Device) -> Floats:
    # Setting up an analysis takes ngspice time that grows as the square of the circuit.
    drain = device.biases(CAPACITANCE_STEP)[0]
    parts = np.array_split(drain, -(-len(drain) // _POINTS_AT_ONCE))
    return np.concatenate([_capacitances_at(device, part) for part in parts], axis=2)


def _capacitances_at(device: Device, drain: Floats) -> Floats:
    _, gate, bulk = device.biases(CAPACITANCE_STEP)
    terminals = device.terminals
    elements, reads = _row(device, drain, list(terminals))
    requests: list[list[Step]] = [
        [
            ("run", f"alter vbulk dc={vbs:.9f}"),
            ("run", f"alter vgate dc={vgs:.9f}"),
            ("run", f"ac lin 1 {_PROBE_HZ} {_PROBE_HZ}"),
            *reads,
        ]
        for vbs in bulk
        for vgs in gate
    ]
    capacitances: Floats = -_ask(device, elements, requests).imag / (2 * np.pi * _PROBE_HZ)
    shape = len(bulk), len(gate), len(drain), len(terminals), len(terminals)
    return capacitances.reshape(shape).swapaxes(3, 4)


def _row(device: Device, drain: Floats, drives: list[str]) -> tuple[list[str], list[Step]]:
    """A copy of the device for each Vds and each terminal driven in AC, and how to read them."""
    geometry = " ".join(f"{key}={value:.12g}" for key, value in device.geometry)
    elements = ["vgate gate 0 0", "vbulk bulk 0 0"]
    reads: list[Step] = []
    for index, vds in enumerate(drain):
        for driven in drives:
            copy = f"{index}{driven}"
            for terminal, bias in (("d", f"0 {vds:.12f}"), ("g", "gate 0"), ("b", "bulk 0")):
                ac = int(terminal == driven)
                elements.append(f"v{terminal}{copy} {terminal}{copy} {bias} ac {ac}")
            elements.append(f"m{copy} d{copy} g{copy} 0 b{copy} {device.model} {geometry}")
            reads += [("read", f"v{terminal}{copy}#branch") for terminal in device.terminals]
    return elements, reads


def _ask(device: Device, elements: list[str], requests: list[list[Step]]) -> NDArray[Any]:
    """The vectors that each request reads, as `[request, vector, point]`."""
    deck = ["characterisation", OPTIONS, *device.card, *elements, ".end"]
    answers = []
    with closing(Session()) as session:
        loaded = session.request([("load", deck)], _TIMEOUT_SECONDS)
        for steps in requests:
            reply = session.request([*steps, ("run", "destroy all")], _TIMEOUT_SECONDS)
            if not reply.complete or not np.isfinite(reply.vectors).all():
                raise refusal(
                    f"the model '{device.model}' of {device.card_name}",
                    [loaded, reply],
                    f"Correct the card. It must define a MOSFET model named '{device.model}'.",
                )
            answers.append(np.array(reply.vectors))
    return np.array(answers)
