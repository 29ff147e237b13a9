"""Turns a netlist into the equations of modified nodal analysis.

A node that a grounded voltage source holds is *pinned*: it needs no equation, and the current
left over in its row is the source's. Three more pinned rows carry a constant 1 for DC, and 1 and j
for AC, so that every other source is just an entry in one of their columns.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.errors import unknown
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.spice.expressions import Expression, apply, constant
from orchestrator_circuits.spice.netlist import GROUND, Element, parse_netlist, unsupported
from orchestrator_circuits.table.characterise import Device
from orchestrator_circuits.table.transistors import Transistors, pack

MAX_UNKNOWNS = 300
MAX_SUPPLY_VOLTS = 6.0
_ZERO, _ONE = constant(0.0), constant(1.0)
# The spaces keep these names apart from any node's.
_DC, _AC_REAL, _AC_IMAGINARY = " dc", " ac real", " ac imaginary"

Pair = Sequence[str]


class System(NamedTuple):
    """What the compiled solver reads. A *column* indexes a design's row of element values."""

    unknowns: int
    nodes: int
    """How many of the unknowns are voltages. Branch currents follow them."""
    conductances: NDArray[np.int64]
    """Matrix entries: row, matrix column, value column, sign."""
    capacitances: NDArray[np.int64]
    pinned: NDArray[np.int64]
    """The value columns (DC, AC real, AC imaginary) of each row after the unknowns."""
    step_limits: Floats
    transistors: Transistors


class Equations:
    """A circuit's `system`, and how to compute the element values of its designs."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.netlist = parse_netlist(circuit.netlist)
        grid = circuit.grid
        self._start = self.netlist.scope(
            dict(zip(grid.names, grid.values(grid.start), strict=True))
        )
        self._changing = self.netlist.following(grid.names)
        self._columns: dict[Expression, int] = {}
        self._conductances: list[tuple[int, int, int, int]] = []
        self._capacitances: list[tuple[int, int, int, int]] = []

        elements = self.netlist.elements
        self._check(elements)
        self.pinning = self._pinning_sources(elements)
        pinned = {node: _drive(source) for node, source in self.pinning.items()} | {
            GROUND: (_ZERO, _ZERO, _ZERO),
            _DC: (_ONE, _ZERO, _ZERO),
            _AC_REAL: (_ZERO, _ONE, _ZERO),
            _AC_IMAGINARY: (_ZERO, _ZERO, _ONE),
        }
        others = [each for each in elements if each not in self.pinning.values()]
        nodes = list({node: 0 for each in others for node in each.nodes if node not in pinned})
        branches = [_branch(each.name) for each in others if each.kind in "vleh"]
        if (unknowns := len(nodes) + len(branches)) > MAX_UNKNOWNS:
            raise UserError(
                f"{circuit.description.netlist} has {unknowns} nodes and branches; the table "
                f"simulator takes {MAX_UNKNOWNS}. Use simulator=ngspice."
            )
        self.rows = {name: row for row, name in enumerate([*nodes, *branches, *pinned])}

        instances = []
        for element in others:
            if element.kind == "m":
                rows = [self.rows[node] for node in element.nodes]
                instances.append((self._device(element), rows, self._column(element.values["m"])))
            else:
                self._stamp(element)
        nonlinear = {row for _, rows, _ in instances for row in rows}
        self.system = System(
            unknowns,
            len(nodes),
            np.array(self._conductances, np.int64).reshape(-1, 4),
            np.array(self._capacitances, np.int64).reshape(-1, 4),
            np.array([[self._column(value) for value in drive] for drive in pinned.values()]),
            np.array([0.2 if row in nonlinear else np.inf for row in range(unknowns)]),
            pack(instances),
        )
        self._fixed = np.array([value(self._start) for value in self._columns], np.float64)
        self._varying = [
            (column, value) for value, column in self._columns.items() if self._varies(value)
        ]

    def element_values(self, designs: Floats) -> Floats:
        scope = self.netlist.scope(dict(zip(self.circuit.grid.names, designs.T, strict=True)))
        values = np.tile(self._fixed, (len(designs), 1))
        with np.errstate(all="ignore"):
            for column, value in self._varying:
                values[:, column] = value(scope)
        return values

    def node_row(self, node: str) -> int:
        if node not in self.rows:
            raise unknown("node", node, (name for name in self.rows if " " not in name))
        return self.rows[node]

    def source_row(self, name: str) -> int:
        """The row that holds a voltage source's current."""
        for node, source in self.pinning.items():
            if source.name == name:
                return self.rows[node]
        sources = [each.name for each in self.netlist.elements if each.kind == "v"]
        if name not in sources:
            raise unknown("voltage source", name, sources)
        return self.rows[_branch(name)]

    @property
    def supply_volts(self) -> float:
        """The widest voltage that the sources can put across a transistor."""
        sources = [each for each in self.netlist.elements if each.kind == "v"]
        levels = [0.0]
        for source in sources:
            sign = -1 if source.nodes[0] == GROUND else 1
            levels.append(sign * float(source.values["dc"](self._start)))
        return max(levels) - min(levels)

    def _check(self, elements: Sequence[Element]) -> None:
        sources = {each.name for each in elements if each.kind == "v"}
        for element in elements:
            if element.kind in "fh" and element.reference not in sources:
                raise element.statement.error(f"there is no voltage source '{element.reference}'.")
            with np.errstate(all="ignore"):
                values = [value(self._start) for value in element.values.values()]
            if not np.isfinite(values).all() or (element.kind == "r" and values == [0]):
                raise element.statement.error("its value is infinite, undefined or zero ohms.")

    def _pinning_sources(self, elements: Sequence[Element]) -> dict[str, Element]:
        sensed = {each.reference for each in elements if each.kind in "fh"}
        pinning: dict[str, Element] = {}
        for each in elements:
            grounded = each.nodes[1] == GROUND != each.nodes[0]
            if each.kind == "v" and grounded and each.name not in sensed:
                pinning.setdefault(each.nodes[0], each)
        return pinning

    def _varies(self, value: Expression) -> bool:
        return bool(value.names & self._changing)

    def _column(self, value: Expression) -> int:
        return self._columns.setdefault(value, len(self._columns))

    def _couple(self, flow: Pair, control: Pair, value: Expression, reactive: bool = False) -> None:
        """A current from `flow[0]` to `flow[1]` of `value` times the voltage across `control`."""
        entries = self._capacitances if reactive else self._conductances
        for row, row_sign in zip(flow, (1, -1), strict=True):
            for column, sign in zip(control, (row_sign, -row_sign), strict=True):
                if GROUND not in (row, column):
                    entries.append((self.rows[row], self.rows[column], self._column(value), sign))

    def _stamp(self, element: Element) -> None:
        kind, ends = element.kind, element.nodes[:2]
        branch = (_branch(element.name), GROUND)
        if kind in "vleh":
            # The branch's current flows between the ends; its row sets the voltage across them.
            self._couple(ends, branch, _ONE)
            self._couple(branch[::-1], ends, _ONE)
        flow = branch if kind in "vleh" else ends
        if kind in "vi":
            for unit, value in zip((_DC, _AC_REAL, _AC_IMAGINARY), _drive(element), strict=True):
                self._couple(flow, (unit, GROUND), value)
            return
        value = element.values["value"]
        if kind == "r":
            self._couple(flow, ends, apply(np.divide, _ONE, value))
        elif kind in "cl":
            self._couple(flow, flow, value, reactive=True)
        elif kind in "eg":
            self._couple(flow, element.nodes[2:], value)
        else:
            self._couple(flow, (_branch(element.reference), GROUND), value)

    def _device(self, element: Element) -> Device:
        circuit, statement = self.circuit, element.statement
        geometry = {key: value for key, value in element.values.items() if key != "m"}
        if any(map(self._varies, geometry.values())):
            raise unsupported(statement, "a transistor that is sized by anything but m=")
        if self.supply_volts > MAX_SUPPLY_VOLTS:
            raise unsupported(statement, f"transistors on a supply above {MAX_SUPPLY_VOLTS:g} V")
        card = [line.text for line in circuit.card]
        models = [line.text for line in circuit.netlist if line.keyword == ".model"]
        if any(re.search("[{']", model) for model in models):
            raise unsupported(statement, "a netlist whose .model lines hold expressions")
        # A model that the card lacks is left for ngspice to report.
        pmos = re.compile(rf"\.model {re.escape(element.reference)}(\.\d+)? pmos\b")
        return Device(
            model=element.reference,
            polarity=-1 if any(map(pmos.match, card + models)) else 1,
            geometry=tuple(
                (key, float(f"{geometry[key](self._start):.12g}")) for key in sorted(geometry)
            ),
            body_effect=element.nodes[2] != element.nodes[3],
            top=(math.ceil(self.supply_volts * 10 - 1e-6) + 1) / 10,
            card=(*card, *models),
            card_name=circuit.card_name,
        )


def _branch(name: str) -> str:
    return f"{name} branch"


def _drive(source: Element) -> tuple[Expression, Expression, Expression]:
    """A source's DC value, and the real and imaginary parts of its AC value."""
    size, angle = source.values["ac"], apply(np.radians, source.values["phase"])
    real, imaginary = (apply(np.multiply, size, apply(part, angle)) for part in (np.cos, np.sin))
    return source.values["dc"], real, imaginary
