"""Turns a netlist into the equations of modified nodal analysis.

A node that a grounded voltage source holds is *pinned*: it needs no equation, and the current
left over in its row is the source's. Three more pinned rows carry a constant 1 for DC, and 1 and j
for AC, so that every other source is just an entry in one of their columns.
"""

import re
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.spice.elements import GROUND, Element, NeedsNgspiceError, unsupported
from orchestrator_circuits.spice.expressions import Expression, Scope, apply, constant
from orchestrator_circuits.spice.netlist import parse_netlist
from orchestrator_circuits.table.curves import CURVE, POINTS
from orchestrator_circuits.table.passives import Passive
from orchestrator_circuits.table.random_devices import Moved
from orchestrator_circuits.table.transistors import Transistors

MAX_UNKNOWNS = 300
_HOLD_SIEMENS = 1e3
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
    curves: NDArray[np.void]


class Equations:
    """A circuit's `system`, and how to compute the element values of its designs."""

    def __init__(self, circuit: Circuit, random: Circuit | None = None) -> None:
        """`random` is the same circuit with its mismatch on, if that is to be modelled."""
        self.circuit = circuit
        grid = circuit.grid
        self.netlist = parse_netlist(circuit.outline).decided(grid.names)
        self._start = self._scope(grid.values(grid.start))
        self._changing = self.netlist.following(grid.names)
        self._columns: dict[Expression, int] = {}
        self._branches: dict[str, int] = {}
        """The column of each resistor's conductance, and of each capacitance or inductance."""
        self._conductances: list[tuple[int, int, int, int]] = []
        self._capacitances: list[tuple[int, int, int, int]] = []

        self._check(self.netlist.elements)
        sources = [each for each in self.netlist.elements if each.kind == "v"]
        samples = self._scope(grid.extremes())
        low, high = _rails(sources, samples)
        self.middle_volts = (low + high) / 2
        self.transistors = Transistors(circuit, self.netlist, samples, high - low, random)
        mosfets = iter(self.transistors.elements)
        elements = [next(mosfets) if each.kind == "m" else each for each in self.netlist.elements]
        top = self.transistors.shared_top
        passives = [Passive(circuit, each, samples, top) for each in elements if each.kind == "x"]
        self._curved = [each for each in passives if not each.is_linear]
        elements = [each for each in elements if each.kind != "x"] + self.transistors.resistors
        elements += [element for each in passives for element in each.elements]
        self.pinning = self._pinning_sources(elements)
        pinned = {node: _drive(source) for node, source in self.pinning.items()} | {
            GROUND: (_ZERO, _ZERO, _ZERO),
            _DC: (_ONE, _ZERO, _ZERO),
            _AC_REAL: (_ZERO, _ONE, _ZERO),
            _AC_IMAGINARY: (_ZERO, _ZERO, _ONE),
        }
        others = [each for each in elements if self.pinning.get(each.nodes[0]) is not each]
        nodes = list({node: 0 for each in others for node in each.nodes if node not in pinned})
        branches = [_branch(each.name) for each in others if each.kind in "vleh"]
        if (unknowns := len(nodes) + len(branches)) > MAX_UNKNOWNS:
            raise NeedsNgspiceError(
                f"{circuit.description.netlist} has {unknowns} nodes and branches; the table "
                f"simulator takes {MAX_UNKNOWNS}. Use simulator=ngspice."
            )
        self.rows = {name: row for row, name in enumerate([*nodes, *branches, *pinned])}

        self.resistors: list[tuple[Pair, int]] = []
        """Each one's nodes, and the column of its conductance."""
        for element in others:
            if element.kind != "m":
                self._stamp(element)
        self.holds = [
            column
            for node, volts in self.netlist.nodesets.items()
            if node in nodes
            for column in self._hold(node, volts)
        ]
        """The columns that tie nodes to their `.nodeset` voltages, until they are set to 0."""
        self.levels = {each.name: self._column(each.values["dc"]) for each in sources}
        """The column of each voltage source's DC value."""
        drives = np.array([[self._column(value) for value in drive] for drive in pinned.values()])
        if self.transistors.devices:
            self.transistors.pack_planes(self.rows, self._column)
        else:
            design = None if circuit.only_design is None else self._scope(circuit.only_design)
            self.transistors.pack_volumes(self.rows, self._column, design)
        self.moved = list(self.transistors.moved)
        """The transistors' thresholds, and then the passives' values."""
        for passive in (each for each in passives if random and each.element.letter == "x"):
            assert random is not None
            deviation, ends = passive.deviation(random), passive.element.nodes[:2]
            for branch in (each for each in passive.elements if each.nodes == ends):
                self.moved.append(
                    Moved(passive.element.name, self._branches[branch.name], deviation)
                )
        curves = [
            (*(self.rows[node] for node in each.element.nodes[:2]), first, top)
            for each, first in zip(self._curved, count(len(self._columns), 2 * POINTS))
        ]
        nonlinear = {self.rows[node] for each in self.transistors.elements for node in each.nodes}
        self.system = System(
            unknowns,
            len(nodes),
            np.array(self._conductances, np.int64).reshape(-1, 4),
            np.array(self._capacitances, np.int64).reshape(-1, 4),
            drives,
            np.array([0.2 if row in nonlinear else np.inf for row in range(unknowns)]),
            np.array(curves, CURVE),
        )
        self._fixed = np.array([value(self._start) for value in self._columns], np.float64)
        self._varying = [
            (column, value) for value, column in self._columns.items() if self._varies(value)
        ]

    def element_values(self, designs: Floats, moves: Floats | None = None) -> Floats:
        """`moves` has a column for each of `moved`: volts, or a share of the value."""
        scope = self._scope(designs)
        values = np.tile(self._fixed, (len(designs), 1))
        with np.errstate(all="ignore"):
            for column, value in self._varying:
                values[:, column] = value(scope)
            blocks = [each.curves(scope, len(designs)) for each in self._curved]
        if moves is not None:
            columns, count = [each.column for each in self.moved], len(self.transistors.moved)
            values[:, columns[:count]] = moves[:, :count]
            values[:, columns[count:]] *= 1 + moves[:, count:]
        return np.ascontiguousarray(np.concatenate([values, *blocks], axis=1)) if blocks else values

    def deviations(self, designs: Floats, logarithms: Floats) -> Floats:
        """`[design, moved]`, from what the tables of mismatch give for each transistor."""
        scope, deviations = self._scope(designs), np.ones((len(designs), len(self.moved)))
        deviations[:, : logarithms.shape[1]] = np.nan_to_num(np.exp(logarithms))
        for column, each in enumerate(self.moved):
            deviations[:, column] *= each.deviation(scope)
        return deviations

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

    def _scope(self, designs: Floats) -> Scope:
        return self.netlist.scope(dict(zip(self.circuit.grid.names, designs.T, strict=True)))

    def _check(self, elements: Sequence[Element]) -> None:
        sources = {each.name for each in elements if each.kind == "v"}
        for line in self.netlist.settings:
            if line.model is None and re.search(r" (rshunt|cshunt|rseries)\b", line.text):
                raise unsupported(line, "an option that adds elements")
        for element in elements:
            if element.kind in "fh" and element.reference not in sources:
                raise element.statement.error(f"there is no voltage source '{element.reference}'.")
            with np.errstate(all="ignore"):
                values = [value(self._start) for value in element.values.values()]
            if not np.isfinite(values).all() or (element.kind == "r" and values[0] == 0):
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

    def _hold(self, node: str, volts: Expression) -> list[int]:
        conductance = constant(_HOLD_SIEMENS)
        current = apply(np.multiply, conductance, volts)
        self._couple((node, GROUND), (node, GROUND), conductance)
        self._couple((GROUND, node), (_DC, GROUND), current)
        return [self._column(conductance), self._column(current)]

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
            conductance = apply(np.divide, _ONE, value)
            self._couple(flow, ends, conductance)
            self.resistors.append((ends, self._column(conductance)))
            self._branches[element.name] = self._column(conductance)
        elif kind in "cl":
            self._couple(flow, flow, value, reactive=True)
            self._branches[element.name] = self._column(value)
        elif kind in "eg":
            self._couple(flow, element.nodes[2:], value)
        else:
            self._couple(flow, (_branch(element.reference), GROUND), value)


def _rails(sources: Sequence[Element], samples: Scope) -> tuple[float, float]:
    """The lowest and the highest voltage that the sources put on a node."""
    levels = [0.0]
    for source in sources:
        with np.errstate(all="ignore"):
            volts = source.values["dc"](samples) * (-1 if source.nodes[0] == GROUND else 1)
        levels += [float(np.min(volts)), float(np.max(volts))]
    return min(levels), max(levels)


def _branch(name: str) -> str:
    return f"{name} branch"


def _drive(source: Element) -> tuple[Expression, Expression, Expression]:
    """A source's DC value, and the real and imaginary parts of its AC value."""
    size, angle = source.values["ac"], apply(np.radians, source.values["phase"])
    real, imaginary = (apply(np.multiply, size, apply(part, angle)) for part in (np.cos, np.sin))
    return source.values["dc"], real, imaginary
