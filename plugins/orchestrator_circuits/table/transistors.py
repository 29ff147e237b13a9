"""Chooses the tables for a netlist's transistors, and works out what each design reads of them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.measures import NOISES
from orchestrator_circuits.spice.elements import Element, unsupported
from orchestrator_circuits.spice.expressions import Expression, Scope, constant
from orchestrator_circuits.spice.netlist import Netlist
from orchestrator_circuits.table import planes
from orchestrator_circuits.table.cells import Cell, rounded
from orchestrator_circuits.table.families import Family
from orchestrator_circuits.table.gate_resistance import sheet, split_gate
from orchestrator_circuits.table.kit_transistors import KitTransistors, Part
from orchestrator_circuits.table.packing import Placed, Volumes, pack
from orchestrator_circuits.table.probing import Model
from orchestrator_circuits.table.random_devices import Moved
from orchestrator_circuits.table.tabulating import tabulate
from orchestrator_circuits.table.traits import add_mismatch, add_vdsat

MAX_SUPPLY_VOLTS = 6.0
# A plane takes longer to make than a family's size does, and is quicker to read.
_MAX_PLANES = 4
_JUNCTIONS = ("ad", "as", "pd", "ps")


class Transistors:
    """Either `planes` or `volumes` is set."""

    def __init__(
        self,
        circuit: Circuit,
        netlist: Netlist,
        samples: Scope,
        supply_volts: float,
        random: Circuit | None,
    ) -> None:
        """`samples` has every parameter's values over designs that include the extreme ones.

        `random` is the circuit with its mismatch on, if that is to be tabulated too.
        """
        self._random = random
        self._circuit, self._netlist, self._samples = circuit, netlist, samples
        self.elements = [each for each in netlist.elements if each.kind == "m"]
        if self.elements and supply_volts > MAX_SUPPLY_VOLTS:
            what = f"transistors on a supply above {MAX_SUPPLY_VOLTS:g} V"
            raise unsupported(self.elements[0].statement, what)
        self._top = (math.ceil(supply_volts * 10 - 1e-6) + 1) / 10
        self.shared_top = math.ceil(self._top * 2) / 2
        """The highest voltage in a family's table. Corners of the supply then share theirs."""
        users = {each.reference: each for each in self.elements if not each.letter}
        self._models = {name: self._model(user) for name, user in users.items()}
        self.planes: planes.Planes | None = None
        self.volumes: Volumes | None = None
        self.noise: list[tuple[tuple[str, ...], float]] = []
        """For each transistor of `volumes`, its channel's nodes and its flicker exponent."""
        self.parts: list[Part] = []
        """What each transistor of `volumes` stands for."""
        self.moved: list[Moved] = []
        """With `random`, how mismatch moves each of those."""
        self.resistors: list[Element] = []
        """Those that stand for gate resistances."""
        self.devices = self._plane_devices()
        """Each transistor's plane, or none if planes cannot serve."""
        self._in_cells = {each.name for each in self.elements if self._needs_cells(each)}
        if not self.devices:
            self._split_gates()

    def pack_planes(self, rows: Mapping[str, int], column: Callable[[Expression], int]) -> None:
        self.planes = planes.pack(
            [
                (device, [rows[node] for node in each.nodes], column(each.values["m"]))
                for device, each in zip(self.devices, self.elements, strict=True)
            ]
        )

    def pack_volumes(
        self, rows: Mapping[str, int], column: Callable[[Expression], int], only: Scope | None
    ) -> None:
        """With `only`, the parameters of one design, just the cells for that design are made."""
        plain = [each for each in self.elements if each.name not in self._in_cells]
        parts = [
            Part(each, each.values["w"], each.values["l"], each.values["m"], (family,))
            for each, family in zip(plain, self._families(plain), strict=True)
        ]
        kit = KitTransistors(self._circuit, self._samples, self.shared_top)
        for element in self.elements:
            parts += kit.parts(element) if element.name in self._in_cells else []
        if only is not None:
            parts = [_narrowed(part, only) for part in parts if part.copies(only) != 0]
        tables = tabulate(family for part in parts for family in part.families)
        if "saturation" in self._circuit.description.measures:
            add_vdsat(tables)
        if self._random:
            factors = add_mismatch(tables, parts, self._random)
            self.moved = [
                Moved(part.element.name.removeprefix("m."), column(constant(0.0)), factor)
                for part, factor in zip(parts, factors, strict=True)
            ]
        self.parts, instances = parts, []
        shifts = [each.column for each in self.moved] or [column(constant(0.0))] * len(parts)
        for (element, *sizes, families), shift in zip(parts, shifts, strict=True):
            nodes = [rows[node] for node in element.nodes]
            instances.append(Placed(nodes, [*map(column, sizes), shift], families))
            exponent = tables[families[0]]["exponent"][0, 0] if families[0].noisy else 1
            self.noise.append((element.nodes[::2], float(exponent)))
        self.volumes = pack(instances, tables)

    def _needs_cells(self, element: Element) -> bool:
        if element.letter or len({line.text.split()[1] for line in element.models}) > 1:
            return True
        return None in self._others(element).values()

    def _plane_devices(self) -> list[planes.Device]:
        devices = []
        for element in self.elements:
            if element.letter or (self._circuit.settings and element.models[1:]):
                return []
            ranges = {key: self._range(element, key) for key in element.values if key != "m"}
            if element.nodes[2] != element.nodes[3] or any(a != b for a, b in ranges.values()):
                return []
            geometry = tuple((key, ranges[key][0]) for key in sorted(ranges))
            devices.append(planes.Device(self._models[element.reference], geometry))
        needs_more = self._random or self._circuit.description.measures & {*NOISES, "saturation"}
        return [] if needs_more or len(set(devices)) > _MAX_PLANES else devices

    def _split_gates(self) -> None:
        for name, model in self._models.items():
            lines = [line for line in self._netlist.settings if line.model in (None, name)]
            users = {each.name for each in self.elements if each.reference == name}
            if not users & self._in_cells and (card := sheet(lines)):
                *before, last = model.lines
                last = re.sub(r"\brgatemod ?= ?[^\s)]+", "rgatemod=0", last)
                self._models[name] = replace(model, lines=(*before, last))
                for index, element in enumerate(self.elements):
                    if element.reference == name:
                        self.elements[index], resistor = split_gate(element, card)
                        self.resistors.append(resistor)

    def _families(self, elements: Sequence[Element]) -> list[Family]:
        """Transistors that differ only in a sized W or L share one, which covers them all."""
        noisy = bool(self._circuit.description.measures & NOISES)
        own, shared = [], dict[object, Family]()
        for element in elements:
            if not {"w", "l"} <= element.values.keys():
                raise unsupported(element.statement, "a transistor without w= and l=")
            model = replace(self._models[element.reference], top=self.shared_top)
            widths, lengths = self._range(element, "w"), self._range(element, "l")
            others = tuple((key, *line) for key, line in self._others(element).items() if line)
            key = model, others, *(low if low == high else None for low, high in (widths, lengths))
            known = shared.get(key, Family(model, widths, lengths, others, noisy))
            shared[key] = replace(
                known, widths=_union(widths, known.widths), lengths=_union(lengths, known.lengths)
            )
            own.append(key)
        widest_first = sorted(shared.values(), key=lambda each: -np.ptp(each.widths))
        return [next(each for each in widest_first if each.covers(shared[key])) for key in own]

    def _range(self, element: Element, key: str) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            values = np.atleast_1d(element.values[key](self._samples))
        if not np.isfinite(values).all() or (key in "wl" and values.min() <= 0):
            raise element.statement.error(f"{key}= must be positive for all sizes. Narrow them.")
        return rounded(values.min()), rounded(values.max())

    def _others(self, element: Element) -> dict[str, tuple[float, float] | None]:
        keys = sorted(element.values.keys() - {"m", "w", "l"}) if "w" in element.values else []
        return {key: self._along_width(element, key) for key in keys}

    def _along_width(self, element: Element, key: str) -> tuple[float, float] | None:
        """An instance parameter as a constant and a multiple of the width, if it is that."""
        low, high = self._range(element, key)
        if low == high:
            return low, 0.0
        values, widths = (element.values[name](self._samples) for name in (key, "w"))
        if key in _JUNCTIONS and np.ptp(widths) > 0:
            slope, fixed = np.polyfit(widths, values, 1)
            if np.allclose(fixed + slope * widths, values, rtol=1e-9, atol=0):
                return rounded(fixed if abs(fixed) > 1e-9 * high else 0, 8), rounded(slope, 8)
        return None

    def _model(self, user: Element) -> Model:
        corner, name = self._circuit.corners[0], user.reference
        own = [line for line in self._netlist.settings if line.model == name]
        kind = re.match(r"\S+ \S+ ([np])mos\b", own[0].text) if own else None
        if kind is None:
            raise user.statement.error(f"there is no NMOS or PMOS .model '{name}'. Include one.")
        lines = [line for line in self._netlist.settings if line.model is None] + own
        read = corner.outline.behind(lines)
        if sized := set(read) & set(self._circuit.grid.names):
            raise unsupported(own[0], f"a model that depends on the sized '{min(sized)}'")
        texts = [f".param {each}={corner.outline.parameters[each]}" for each in read]
        texts += [line.text for line in lines]
        polarity = 1 if kind[1] == "n" else -1
        card = self._circuit.card_name
        return Model(name, polarity, corner.temperature, self._top, tuple(texts), card)


def _narrowed(part: Part, design: Scope) -> Part:
    size = float(part.width(design)), float(part.length(design))
    fitting = [each for each in part.families if not isinstance(each, Cell) or each.holds(*size)]
    return part._replace(families=tuple(fitting or part.families)[:1])


def _union(one: Sequence[float], other: Sequence[float]) -> tuple[float, float]:
    return min(one[0], other[0]), max(one[1], other[1])
