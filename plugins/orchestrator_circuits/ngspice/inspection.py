"""Looks inside one design on ngspice: its transistors' operating points, and its waveforms."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.mosfets import mosfets, shown
from orchestrator_circuits.circuit.one_design import for_design
from orchestrator_circuits.circuit.progress import in_parallel
from orchestrator_circuits.circuit.simulator import Complexes
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.bench import NgspiceBench
from orchestrator_circuits.ngspice.loaded import numbers_of
from orchestrator_circuits.ngspice.session import Step
from orchestrator_circuits.ngspice.sweeps import crossing

# BSIM calls the threshold vth, and the older models call it von.
_QUANTITIES = ("id", "gm", "gds", "vds", "vdsat", "vgs", "vth von")
_OFF_VOLTS = 0.3
"""A transistor that is this far below its threshold counts as off."""
_BRACKETS = str.maketrans("[]", "__")
_PERIODS = 5
"""Of the unity-gain frequency: how long a follower's step is shown."""


class OperatingPoint(NamedTuple):
    """In SI units, and positive for a PMOS too. NaN where the model does not tell."""

    name: str
    corner: str
    region: str
    id: float
    gm_over_id: float
    gm_over_gds: float
    vds_minus_vdsat: float


class Waves(NamedTuple):
    corner: str
    hertz: Floats
    response: Complexes
    step: Floats | None
    """Seconds, and the output's change as a share of its final one."""


@dataclass(frozen=True)
class Inspection:
    points: list[OperatingPoint]
    """Each transistor at the corner where its Vds - Vdsat is least."""
    waves: list[Waves]


def inspect(circuit: Circuit, values: Floats, with_waves: bool) -> Inspection:
    """Raises `UserError` if ngspice is missing, or the design has no operating point."""
    circuit = circuit.without(circuit.ngspice_only)
    with_waves = with_waves and bool(circuit.outline.inputs and circuit.description.output)
    if not (with_waves or mosfets(circuit)):
        return Inspection([], [])

    def at(corner: int) -> tuple[list[OperatingPoint], list[Waves]]:
        one = for_design(circuit.at(corner), values)
        names = shown(one, [each.path for each in mosfets(one)])
        with closing(_Inspector(_without_brackets(one), None, 10)) as inspector:
            return inspector.points(values, names), [inspector.waves(values)] if with_waves else []

    found = in_parallel(at, range(len(circuit.corners)), "operating points")
    by_device = zip(*(points for points, _ in found), strict=False)
    points = [min(each, key=lambda point: point.vds_minus_vdsat) for each in by_device]
    return Inspection(points, [each for _, waves in found for each in waves])


def _without_brackets(circuit: Circuit) -> Circuit:
    """ngspice cannot read the quantities of a device with a name such as xschem's `XM1[3]`."""
    corner = circuit.corners[0]
    netlist = tuple(
        each.reading(each.keyword.translate(_BRACKETS) + each.text[len(each.keyword) :])
        if each.text[0] in "mx"
        else each
        for each in corner.netlist
    )
    return replace(circuit, corners=(replace(corner, netlist=netlist),))


class _Inspector(NgspiceBench):
    def points(self, values: Floats, names: list[str]) -> list[OperatingPoint]:
        devices = mosfets(self.circuit)
        reads: list[Step] = [
            ("read", " ".join(f"@{device.flat}[{key}]" for key in keys.split()))
            for device in devices
            for keys in _QUANTITIES
        ]
        numbers = numbers_of(self._begin(values, [("run", "op"), *reads, ("run", "destroy all")]))
        rows = np.reshape(numbers, (len(devices), len(_QUANTITIES)))
        return [_point(name, self.deck.name, *row) for name, row in zip(names, rows, strict=True)]

    def waves(self, values: Floats) -> Waves:
        hertz, responses = self.response(values)
        waves = Waves(self.deck.name, hertz, responses[0], None)
        with suppress(UserError), np.errstate(all="ignore"):  # An input may not take a step.
            waves = waves._replace(step=self._step(hertz, responses))
        return waves

    def _step(self, hertz: Floats, responses: Complexes) -> Floats | None:
        """An amplifier is stepped as a follower, and another circuit as it stands."""
        circuit, gain = self.circuit, abs(responses[0, 0])
        scale = 1 if circuit.is_amplifier else np.sqrt(2) / gain
        if not np.isfinite(edge := crossing(responses * scale, hertz)[0][0]):
            return None
        known = {scripts.GAIN: gain, scripts.BANDWIDTH: edge, scripts.CROSSING: edge}
        script = scripts.ringing(circuit) if circuit.is_amplifier else scripts.settling(circuit)
        commands = [f"let {name} = {value:.15g}" for name, value in known.items()]
        steps: list[Step] = [("run", x) for x in (*commands, *script) if x != "destroy all"]
        reads: list[Step] = [("read", "time"), ("read", f"v({circuit.description.output})")]
        if not (reply := self._request([*steps, *reads])).complete:
            return None
        seconds, volts = reply.vectors
        final = scripts.FOLLOWER_STEP_VOLTS if circuit.is_amplifier else volts[-1] - volts[0]
        is_shown = seconds <= (_PERIODS if circuit.is_amplifier else _PERIODS / 2) / edge
        return np.array([seconds, (volts - volts[0]) / final])[:, is_shown]


def _point(name: str, corner: str, *numbers: float) -> OperatingPoint:
    current, gm, gds, vds, vdsat, vgs, threshold = numbers
    # With a negative Vds, drain and source have changed places.
    # The older models negate a PMOS's Vdsat and threshold, and have no Vdsat when they are off.
    overdrive = vgs - min(vds, 0) - threshold * math.copysign(1, vdsat)
    spare = abs(vds) - abs(vdsat)
    if math.isnan(overdrive + spare):
        region = "-"
    elif overdrive < -_OFF_VOLTS or vdsat == 0:
        region = "off"
    else:
        region = "triode" if spare < 0 else "subthreshold" if overdrive < 0 else "saturation"
    with np.errstate(all="ignore"):
        ratios = np.abs(np.divide(gm, [current, gds])).tolist()
    return OperatingPoint(name, corner, region, abs(current), ratios[0], ratios[1], spare)
