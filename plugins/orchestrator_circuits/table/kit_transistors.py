"""Chooses the cells for a transistor that has bins, fingers to size, or a subcircuit around it."""

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import NOISES
from orchestrator_circuits.spice.bins import Bin, read_bins
from orchestrator_circuits.spice.elements import Element, unsupported
from orchestrator_circuits.spice.expressions import Expression, Scope, apply, constant
from orchestrator_circuits.table.black_boxes import definition, multiplier
from orchestrator_circuits.table.cells import Cell, lattice, rounded
from orchestrator_circuits.table.families import Family
from orchestrator_circuits.table.probing import KitModel, Probe

_SIZES = ("w", "l", "nf")


class Part(NamedTuple):
    """A transistor as the solver reads it. An element with a sized `nf` has several."""

    element: Element
    width: Expression
    length: Expression
    copies: Expression
    families: tuple[Family, ...]


class KitTransistors:
    def __init__(self, circuit: Circuit, samples: Scope, top: float) -> None:
        """`samples` has every parameter's values over designs that include the extreme ones."""
        self._circuit, self._samples, self._top = circuit, samples, top
        self._count = len(samples[circuit.grid.names[0]])
        self._known: dict[str, tuple[KitModel, list[Bin]]] = {}
        self._lattices: dict[Cell, tuple[Cell, ...]] = {}

    def parts(self, element: Element) -> Iterator[Part]:
        if element.reference not in self._known:
            self._known[element.reference] = self._model(element)
        model, bins = self._known[element.reference]
        if not {"w", "l"} <= element.values.keys():
            raise unsupported(element.statement, "a transistor without w= and l=")
        with np.errstate(all="ignore"):
            values = {
                key: value(self._samples) * np.ones(self._count)
                for key, value in element.values.items()
            }
        for key, column in values.items():
            if not np.isfinite(column).all() or (key in _SIZES and column.min() <= 0):
                raise element.statement.error(
                    f"{key}= must be positive for all sizes. Narrow them."
                )
        counts = values.get("nf", np.ones(self._count))
        is_split = self._circuit.geometry.per_finger or not bins
        if (counts != np.round(counts)).any():
            raise element.statement.error("nf= must be a whole number. Give it a step of 1.")
        if np.ptp(counts) and not is_split:
            raise unsupported(
                element.statement,
                "a sized nf= unless '.option wnflag=1' lets a finger pick the bin",
            )
        fingers = element.values.get("nf", constant(1.0))
        width = element.values["w"]
        width = apply(np.divide, width, fingers) if is_split else width
        widths = values["w"] / (counts if is_split else 1)
        for count, share in _finger_shares(counts, fingers):
            chosen = counts == count
            others, inverses, free = _arguments({k: v[chosen] for k, v in values.items()})
            whole = Cell(
                model,
                _range(widths),
                _range(values["l"]),
                others,
                bool(self._circuit.description.measures & NOISES),
                inverses,
                count if is_split else 1,
                element.nodes[2] == element.nodes[3],
            )
            if whole not in self._lattices:
                self._lattices[whole] = lattice(whole, bins, self._circuit.geometry.scale)
            if not (cells := self._lattices[whole]):
                raise element.statement.error("no bin of its model is for its W and L.")
            is_single = "m" in values and (values["m"] == 1).all()
            free = [key for key in free if not (key == "m" and is_single)]
            copies = apply(np.multiply, share, _copies(element, cells[0], free))
            yield Part(element, width, element.values["l"], copies, cells)

    def _model(self, element: Element) -> tuple[KitModel, list[Bin]]:
        circuit = self._circuit
        corner, lines = circuit.corners[0], definition(circuit, element)
        kind = re.match(r"\S+ \S+ ([np])mos\b", element.models[0].text) if element.models else None
        if kind is None:
            raise unsupported(element.statement, "a transistor whose model is no NMOS or PMOS")
        channel = next((line for line in lines if line[0] == "m"), "")
        model = KitModel(
            *(element.reference, 1 if kind[1] == "n" else -1, corner.temperature, self._top, lines),
            card_name=circuit.card_name,
            settings=circuit.settings,
            channel=channel.partition(" ")[0],
        )
        # A subcircuit that changes its sizes on the way in leaves the choice of a bin to ngspice.
        passed = (re.search(rf" {key} ?= ?[{{']?{key}[}}']?( |$)", channel) for key in "wl")
        if channel and not all(passed):
            return model, []
        return model, read_bins(element.models, corner.outline.values({}), circuit.geometry)


def _range(values: Floats) -> tuple[float, float]:
    return rounded(values.min(), 11), rounded(values.max(), 11)


def _finger_shares(counts: Floats, fingers: Expression) -> Iterator[tuple[int, Expression]]:
    """The counts of fingers to tabulate, each with its share of a device.

    With fingers of one width, junctions grow in a straight line over the odd counts, and in another
    over the even ones. So a device is a mix of the least and the greatest count of its kind.
    """
    for parity in np.unique(counts % 2):
        alike = counts[counts % 2 == parity]
        ends = np.unique([alike.min(), alike.max()])
        for end in ends:

            def share(count: Floats, end: float = end, ends: Floats = ends) -> Floats:
                return np.asarray(np.interp(count, ends, ends == end) * (count % 2 == end % 2))

            yield int(end), apply(share, fingers)


def _arguments(
    values: Mapping[str, Floats],
) -> tuple[tuple[tuple[str, float, float], ...], tuple[tuple[str, float], ...], list[str]]:
    """A cell's `others` and `inverses`, and the keys of the arguments that do not follow W."""
    width = values["w"]
    terms = np.column_stack([np.ones_like(width), width / width[0], width[0] / width])
    others, inverses, free = [], [], []
    for key in sorted(values.keys() - {"w", "l"}):
        fit = None if key == "m" else _simplest_fit(terms, values[key])
        if fit is None:
            free.append(key)
        elif (key, fit[0]) != ("nf", 1):
            others.append((key, rounded(fit[0], 9), rounded(fit[1] / width[0], 9)))
            inverses += [(key, rounded(fit[2] * width[0], 9))] if fit[2] else []
    return tuple(others), tuple(inverses), free


def _simplest_fit(terms: Floats, values: Floats) -> Floats | None:
    for count in (1, 2, 3):
        for chosen in map(list, itertools.combinations(range(3), count)):
            fit = np.zeros(3)
            fit[chosen] = np.linalg.lstsq(terms[:, chosen], values)[0]
            if np.allclose(terms @ fit, values, rtol=1e-10, atol=0):
                return fit
    return None


def _copies(element: Element, cell: Cell, free: list[str]) -> Expression:
    """How many devices the element is. Refuses one whose drain and source are not alike."""
    geometry, top = dict(cell.geometry(cell.widths[0], cell.lengths[0])), cell.model.top

    def currents(changes: Mapping[str, float]) -> Floats:
        def probe() -> Arrays:
            sizes, vds = geometry | dict.fromkeys(free, 1.0) | dict(changes), top / 4
            with closing(Probe(cell.model)) as worker:
                copies, layers = [(sizes, vds), (sizes, -vds)], [(0, 0), (-vds, -vds)]
                drawn = worker.currents(copies, (top * 0.7, 0.1, 2), layers, "d")[0, :, 0]
            return {"amperes": np.array([drawn[0, 0], -drawn[1, 1]])}

        return cached("trial", (cell.model, geometry, free, changes), probe)["amperes"]

    forward, backward = currents({})
    if abs(forward - backward) > 0.02 * abs(forward):
        raise unsupported(element.statement, "a transistor whose drain and source are not alike")
    return multiplier(element, free, currents)
