"""A kit's resistors and capacitors, as ngspice measures them at their terminals.

Each becomes a conductance and a capacitance between every two terminals. Those between the first
two may follow the voltage across them, as in a MOS capacitor.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline

from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.spice.elements import Element, unsupported
from orchestrator_circuits.spice.expressions import Expression, Scope, apply, constant
from orchestrator_circuits.table.black_boxes import (
    definition,
    effect,
    multiplier,
    warn_m_is_ignored,
)
from orchestrator_circuits.table.cells import rounded
from orchestrator_circuits.table.curves import POINTS
from orchestrator_circuits.table.probing import KitModel, Model, Probe
from orchestrator_circuits.table.random_devices import SMALL_NUDGE, random_model, with_picks

_KNOTS_PER_DECADE = 8
_MAX_AXES = 2
_LINEAR, _LUMPED, _CHECK_HZ = 1e-3, 0.05, 3e7
_NO_SIEMENS, _NO_FARADS = 1e-18, 1e-22
_AT_REST = np.zeros(1)


@dataclass(frozen=True)
class _Recipe:
    """Its `repr` is the table's key in the cache."""

    model: Model
    letter: str
    ports: int
    fixed: tuple[tuple[str, float], ...]
    axes: tuple[tuple[str, tuple[float, ...]], ...] = ()


class Passive:
    """`elements` stand in for it. If it is not linear, `curves` adds what follows the voltage."""

    def __init__(self, circuit: Circuit, element: Element, samples: Scope, top: float) -> None:
        self.element, self.top = element, top
        model = KitModel(
            *(element.reference, 1, circuit.corners[0].temperature, top),
            lines=definition(circuit, element),
            card_name=circuit.card_name,
            settings=circuit.settings,
        )
        with np.errstate(all="ignore"):
            values = {key: np.atleast_1d(value(samples)) for key, value in element.values.items()}
        ranges = {key: (rounded(each.min()), rounded(each.max())) for key, each in values.items()}
        sized = [key for key, (low, high) in ranges.items() if low != high]
        if not np.isfinite(list(ranges.values())).all() or any(ranges[k][0] <= 0 for k in sized):
            raise element.statement.error("its sizes must be positive. Narrow them.")
        least = {key: low for key, (low, _) in ranges.items()}
        recipe = _Recipe(model, element.letter, len(element.nodes), ())

        def trial(changes: Mapping[str, float]) -> Floats:
            sizes = least | {key: least[key] * factor for key, factor in changes.items()}
            table = _table(replace(recipe, fixed=tuple(sizes.items())), np.zeros(1))["branches"]
            return np.asarray((table[0, 0] * [1, 1e6]).ravel())

        _check_lumped(element, replace(recipe, fixed=tuple((k, x[1]) for k, x in ranges.items())))
        free = [key for key in sized if effect(key, trial)]
        self._copies = multiplier(element, free, trial)
        if ranges.get("m", (1, 1)) != (1, 1) and effect("m", trial) == 1:
            warn_m_is_ignored(element.reference)
        self._scale = math.prod(least[key] for key in free if effect(key, trial) == 3)
        self._axes = {key: _knots(*ranges[key]) for key in sized if key not in free}
        if len(self._axes) > _MAX_AXES:
            raise unsupported(element.statement, f"a device with over {_MAX_AXES} sized arguments")
        self._splines = {
            key: CubicSpline(np.log(knots), np.eye(len(knots))) for key, knots in self._axes.items()
        }
        fixed = tuple((key, value) for key, value in least.items() if key not in self._axes)
        recipe = replace(recipe, fixed=fixed, axes=tuple(self._axes.items()))
        self._recipe, self._free = recipe, free
        self._take(_table(recipe, np.linspace(-top, top, POINTS))["branches"] / self._scale)

    def curves(self, scope: Scope, count: int) -> Floats:
        """For each design, what the voltage adds to the conductance, then to the capacitance."""
        assert self._curves is not None
        sizes = (self.element.values[key](scope) for key in self._axes)
        mixed = self._at(self._curves, self._copies(scope), *sizes)
        return np.broadcast_to(mixed, (count, 2 * POINTS))

    def deviation(self, random: Circuit) -> Expression:
        """The relative standard deviation of the branch between the first two terminals."""
        recipe = self._recipe
        device = with_picks(random_model(random, self.element, recipe.model), recipe.ports)

        def measured(changes: Mapping[str, float]) -> Floats:
            sizes = {key: value * changes.get(key, 1) for key, value in recipe.fixed}
            usual, *moved = (
                _table(
                    replace(recipe, model=device.model, fixed=(*sizes.items(), *pick.items())),
                    _AT_REST,
                )["branches"][:, 0, 0]
                @ [1, 2j * np.pi * _CHECK_HZ]
                for pick in device.picks
            )
            squares = sum(np.abs(each / usual - 1) ** 2 for each in moved) + np.zeros(len(usual))
            return np.asarray(np.sqrt(squares) / SMALL_NUDGE + 1e-12)

        column, least = measured({}), dict(recipe.fixed)
        sizes = (self.element.values[key] for key in self._axes)
        deviation = apply(lambda *x: self._at(column[:, None], np.ones(()), *x)[..., 0], *sizes)
        for key in self._free:
            power = constant(math.log(measured({key: 3})[0] / column[0], 3))
            times = apply(np.divide, self.element.values[key], constant(least[key]))
            deviation = apply(np.multiply, deviation, apply(np.power, times, power))
        return deviation

    @property
    def is_linear(self) -> bool:
        return self._curves is None

    def _take(self, branches: Floats) -> None:
        """From `[size, voltage, pair of terminals, conductance or capacitance]`."""
        element, at_rest = self.element, branches[:, POINTS // 2]
        self.elements: list[Element] = []
        for pair, nodes in enumerate(itertools.combinations(element.nodes, 2)):
            siemens, farads = at_rest[:, pair].T
            for kind, column, is_there in (
                ("r", siemens, siemens.min() > _NO_SIEMENS),
                ("c", farads, np.abs(farads).max() > _NO_FARADS),
            ):
                if is_there and nodes[0] != nodes[1]:
                    value = self._value(column)
                    value = apply(np.reciprocal, value) if kind == "r" else value
                    name = f"{kind} {element.name} {pair}"
                    self.elements.append(
                        Element(name, nodes, {"value": value}, "", element.statement)
                    )
        slopes, farads = np.moveaxis(branches[:, :, 0], 2, 0)
        if (slopes.max(axis=1) > 4 * slopes.min(axis=1) + 1e-12).any():
            raise unsupported(element.statement, "a device as far from a resistor as a diode is")
        # The solver wants the current over the voltage, which is the mean of the slope up to it.
        volts = np.linspace(-1, 1, POINTS)
        amperes = CubicSpline(volts, slopes, axis=1).antiderivative()(volts)
        chords = (amperes - amperes[:, [POINTS // 2]]) / np.where(volts == 0, 1, volts)
        chords[:, POINTS // 2] = slopes[:, POINTS // 2]
        curves = np.stack([chords, farads], axis=1)
        changes = curves - curves[:, :, [POINTS // 2]]
        floors = np.array([[1e-12], [_NO_FARADS]])
        is_linear = (np.abs(changes) <= _LINEAR * np.abs(curves) + floors).all()
        self._curves = None if is_linear else changes.reshape(len(curves), -1)

    def _value(self, column: Floats) -> Expression:
        sizes = (self.element.values[key] for key in self._axes)
        return apply(lambda *given: self._at(column[:, None], *given)[..., 0], self._copies, *sizes)

    def _at(self, table: Floats, copies: Floats, *sizes: Floats) -> Floats:
        """From `[size, column]`, the columns of each design."""
        copies, *given = np.broadcast_arrays(copies, *sizes)
        weights = np.asarray(copies, np.float64)[..., None]
        for spline, size in zip(self._splines.values(), given, strict=True):
            weights = weights[..., None] * spline(np.log(size))[..., None, :]
            weights = weights.reshape(*copies.shape, weights.shape[-2] * weights.shape[-1])
        # Not a matrix product, whose rounding may change with the size of the batch.
        return np.asarray(np.einsum("...s,sc->...c", weights, table))


def _check_lumped(element: Element, recipe: _Recipe) -> None:
    """A network with poles of its own is more than a conductance beside a capacitance."""
    parts = np.array([1, 2j * np.pi * _CHECK_HZ])
    slow, fast = (_table(recipe, np.zeros(1), f)["branches"] @ parts for f in (1.0, _CHECK_HZ))
    if np.abs(fast - slow).max() > _LUMPED * np.abs(fast).max():
        raise unsupported(element.statement, "a device with a time constant of its own")


def _knots(low: float, high: float) -> tuple[float, ...]:
    count = max(math.ceil(_KNOTS_PER_DECADE * math.log10(high / low)) + 1, 4)
    return tuple(map(rounded, np.geomspace(low, high, count)))


def _table(recipe: _Recipe, volts: Floats, hertz: float = 1.0) -> Arrays:
    def characterise() -> Arrays:
        names = [key for key, _ in recipe.axes]
        sizes: Sequence[dict[str, float]] = [
            dict(recipe.fixed) | dict(zip(names, point, strict=True))
            for point in itertools.product(*(knots for _, knots in recipe.axes))
        ]
        with closing(Probe(recipe.model)) as probe:
            return {"branches": probe.branches(recipe.letter, recipe.ports, sizes, volts, hertz)}

    return cached("passive", (recipe, len(volts), hertz), characterise)
