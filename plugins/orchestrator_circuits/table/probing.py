"""Has ngspice measure one transistor at many biases.

Voltages are measured from the source and, like currents, are negated for a PMOS, so both kinds
read alike. Terminals and voltages are in the order drain, gate, bulk.
"""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.ngspice.session import OPTIONS, Session, Step, refusal
from orchestrator_circuits.spice.bins import BOUND

_PROBE_HZ = 1e6
_NOISE_HZ = 100.0
# Setting up an analysis takes ngspice time that grows as the square of the circuit.
_DRAINS_AT_ONCE = 10
_TIMEOUT_SECONDS = 120.0

Geometry = Mapping[str, float]
Biases = Sequence[tuple[float, float]]
"""Pairs of Vgs and Vbs."""


@dataclass(frozen=True)
class Model:
    """A MOSFET model at one temperature. Its `repr` is part of its tables' key in the cache."""

    name: str
    polarity: int
    temperature: float
    top: float
    """The highest voltage on an axis."""
    lines: tuple[str, ...]
    card_name: str = field(repr=False, compare=False)

    @property
    def commands(self) -> tuple[str, ...]:
        """What ngspice runs before it loads the lines."""
        return ()

    def instance(self, copy: str) -> tuple[str, str]:
        """The name of a copy's line, and that of the MOSFET which this gives."""
        return f"m{copy}", f"m{copy}"

    def in_bin(self, own: str, bins: Collection[str]) -> Self:
        """With only one of its bins, which then serves every size."""
        alone = re.sub(r"^(\.model \S+)\.\d+ ", r"\1 ", BOUND.sub("", own))
        others = set(bins) - {own}
        lines = (alone if line == own else line for line in self.lines if line not in others)
        return replace(self, lines=tuple(lines))


@dataclass(frozen=True)
class KitModel(Model):
    """A kit's device. Its `name` may be that of a subcircuit among its lines."""

    settings: tuple[str, ...] = ()
    channel: str = ""
    """The name of the MOSFET inside the subcircuit."""

    @property
    def commands(self) -> tuple[str, ...]:
        return self.settings

    def instance(self, copy: str) -> tuple[str, str]:
        return (f"x{copy}", f"m.x{copy}.{self.channel}") if self.channel else super().instance(copy)


class Probe:
    """A worker that holds a row of copies of the transistor, one for each drain voltage."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._session = Session(model.commands)

    def close(self) -> None:
        self._session.close()

    def currents(
        self,
        copies: Sequence[tuple[Geometry, float]],
        gate: tuple[float, float, int],
        layers: Sequence[tuple[float, float]],
        terminals: str,
        knee: float | None = None,
    ) -> Floats:
        """`[terminal, layer, gate point, copy]`. A copy has a Vds; a layer, a Vbs and a shift.

        Vgs is the shift plus x, or plus `knee * sinh(x)`. `gate` is x's start, step and count.
        """
        elements, reads = self._row(copies, ["none"], terminals)
        return -self.model.polarity * self._sweep(elements, reads, len(copies), gate, layers, knee)

    def headrooms(
        self,
        copies: Sequence[tuple[Geometry, float]],
        gate: tuple[float, float, int],
        layers: Sequence[tuple[float, float]],
        knee: float,
    ) -> Floats:
        """Vds - Vdsat as `[layer, gate point, copy]`, at the same biases as `currents`."""
        elements, _ = self._row(copies, ["none"], "")
        names = [self.model.instance(f"{n}none")[1] for n in range(len(copies))]
        vectors = [f"@{name}[{key}]" for name in names for key in ("vds", "vdsat")]
        elements += [f".save {each}" for each in vectors]
        reads: list[Step] = [("read", each) for each in vectors]
        vds, vdsat = np.abs(self._sweep(elements, reads, len(copies), gate, layers, knee))
        return np.asarray(vds - vdsat)

    def _sweep(
        self,
        elements: list[str],
        reads: list[Step],
        copies: int,
        gate: tuple[float, float, int],
        layers: Sequence[tuple[float, float]],
        knee: float | None,
    ) -> Floats:
        """`[what is read of a copy, layer, gate point, copy]`."""
        sign, (first, step, count) = self.model.polarity, gate
        offset = "v(x)" if knee is None else f"{knee}*sinh(v(x))"
        drive = ["vx x 0 0", "vshift shift 0 0", f"bgate gate 0 v={sign}*(v(shift)+{offset})"]
        # Half a step more keeps rounding from dropping the last point.
        sweep = f"dc vx {first} {first + (count - 0.5) * step} {step}"
        requests = [
            [*self._set(vbulk=sign * vbs, vshift=shift), ("run", sweep), *reads]
            for vbs, shift in layers
        ]
        values = self._ask([*elements, *drive], requests)
        return values.reshape(len(layers), copies, -1, count).transpose(2, 0, 3, 1)

    def capacitances(
        self, geometry: Geometry, drains: Floats, biases: Biases, terminals: str
    ) -> Floats:
        """`[bias, drain, terminal, voltage]`, from the imaginary parts of AC currents."""
        parts = []
        for some in np.array_split(drains, -(-len(drains) // _DRAINS_AT_ONCE)):
            elements, reads = self._row([(geometry, vds) for vds in some], terminals, terminals)
            analysis: Step = ("run", f"ac lin 1 {_PROBE_HZ} {_PROBE_HZ}")
            currents = self._at_each(biases, [*elements, "vgate gate 0 0"], [analysis, *reads])
            parts.append(currents.reshape(len(biases), len(some), len(terminals), len(terminals)))
        capacitances: Floats = -np.concatenate(parts, axis=1).imag / (2 * np.pi * _PROBE_HZ)
        return capacitances.swapaxes(2, 3)

    def noise(
        self, geometry: Geometry, drains: Floats, biases: Biases
    ) -> tuple[Floats, Floats, float]:
        """The drain's noise `white + flicker / f^e` in A²/Hz, each as `[bias, drain]`, and `e`."""
        parts = []
        for some in np.array_split(drains, -(-len(drains) // _DRAINS_AT_ONCE)):
            elements, _ = self._row([(geometry, vds) for vds in some], ["none"], "", "sum")
            elements += ["vgate gate 0 0 ac 1", "vsum sum 0 0", "hsum out 0 vsum 1"]
            names = [self.model.instance(f"{n}none")[1] for n in range(len(some))]
            steps: list[Step] = [
                ("run", f"noise v(out) vgate dec 1 {_NOISE_HZ} {100 * _NOISE_HZ} 1"),
                ("run", "setplot previous"),
                # Which of these a device's share is called depends on its model.
                *(("read", f"onoise.{name} onoise_{name}") for name in names),
            ]
            parts.append(self._at_each(biases, elements, steps))
        low, middle, high = np.moveaxis(np.concatenate(parts, axis=1) ** 2, 2, 0)
        clear = low > 1.01 * middle
        ratios = (low - middle)[clear] / (middle - high)[clear]
        exponent = round(float(np.log10(np.median(ratios))), 4) if clear.any() else 1.0
        flicker = (low - middle) / (1 - 10**-exponent)
        return high - flicker * 100**-exponent, flicker * _NOISE_HZ**exponent, exponent

    def branches(
        self, letter: str, ports: int, sizes: Sequence[Geometry], volts: Floats, hertz: float
    ) -> Floats:
        """A passive device, as `[size, voltage, pair of terminals, conductance or capacitance]`.

        The voltage is across the first two terminals, of which the lower is at 0 V with the rest.
        """
        pairs, parts = list(itertools.combinations(range(ports), 2)), []
        for first in range(0, len(sizes), _DRAINS_AT_ONCE):
            elements = ["vgate bias0 0 0", "vbulk bias1 0 0"]
            reads: list[Step] = []
            for index, geometry in enumerate(sizes[first : first + _DRAINS_AT_ONCE]):
                for driven in range(ports - 1):
                    nodes = [f"n{index}_{driven}_{port}" for port in range(ports)]
                    for port, node in enumerate(nodes):
                        base = f"bias{port}" if port < 2 else "0"
                        elements.append(f"v{node} {node} {base} 0 ac {int(port == driven)}")
                    line = [f"{letter}{index}_{driven}", *nodes, self.model.name]
                    elements.append(" ".join([*line, _arguments(geometry)]))
                    reads += [("read", f"v{node}#branch") for node in nodes[driven + 1 :]]
            biases = [(max(each, 0), max(-each, 0)) for each in volts]
            currents = self._at_each(
                biases, elements, [("run", f"ac lin 1 {hertz} {hertz}"), *reads]
            )
            parts.append(currents.reshape(len(volts), -1, len(pairs)).swapaxes(0, 1))
        admittances = np.concatenate(parts)
        return np.stack([admittances.real, admittances.imag / (2 * np.pi * hertz)], axis=3)

    def _row(
        self,
        copies: Sequence[tuple[Geometry, float]],
        drives: Sequence[str],
        terminals: str,
        drain_return: str = "0",
    ) -> tuple[list[str], list[Step]]:
        """Each copy once for each terminal that is driven in AC, and how to read them."""
        elements = ["vbulk bulk 0 0"]
        reads: list[Step] = []
        for index, (geometry, vds) in enumerate(copies):
            sizes = _arguments(geometry)
            drain = f"{drain_return} {self.model.polarity * vds:.12f}"
            for driven in drives:
                copy = f"{index}{driven}"
                for terminal, bias in (("d", drain), ("g", "gate 0"), ("b", "bulk 0")):
                    ac = int(terminal == driven)
                    elements.append(f"v{terminal}{copy} {terminal}{copy} {bias} ac {ac}")
                name = self.model.instance(copy)[0]
                elements.append(f"{name} d{copy} g{copy} 0 b{copy} {self.model.name} {sizes}")
                reads += [("read", f"v{terminal}{copy}#branch") for terminal in terminals]
        return elements, reads

    def _set(self, **volts: float) -> list[Step]:
        return [("run", f"alter {source} dc={value:.9f}") for source, value in volts.items()]

    def _at_each(self, biases: Biases, elements: list[str], steps: list[Step]) -> NDArray[Any]:
        sign = self.model.polarity
        requests = [[*self._set(vgate=sign * vgs, vbulk=sign * vbs), *steps] for vgs, vbs in biases]
        return self._ask(elements, requests)

    def _ask(self, elements: list[str], requests: Sequence[Sequence[Step]]) -> NDArray[Any]:
        """The vectors that each request reads, as `[request, vector, point]`."""
        model, session = self.model, self._session
        deck = ["probe", *model.lines, OPTIONS, f".temp {model.temperature:g}", *elements, ".end"]
        loaded = session.request([("load", deck)], _TIMEOUT_SECONDS)
        answers = []
        for steps in requests:
            reply = session.request([*steps, ("run", "destroy all")], _TIMEOUT_SECONDS)
            if not reply.complete or not np.isfinite(reply.vectors).all():
                raise refusal(
                    f"the model '{model.name}' of {model.card_name}",
                    [loaded, reply],
                    "Correct the card, or keep W and L within what it allows.",
                )
            answers.append(np.array(reply.vectors))
        session.request([("run", "remcirc")], _TIMEOUT_SECONDS)
        return np.array(answers)


def _arguments(geometry: Geometry) -> str:
    return " ".join(f"{key}={value:.12g}" for key, value in geometry.items())
