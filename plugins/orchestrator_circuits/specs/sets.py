"""The named sets of targets. They come from the table simulator whichever one is selected."""

import logging
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator_circuits.circuit.cache import Arrays, cached
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats
from orchestrator_circuits.circuit.description import Slack, Span
from orchestrator_circuits.circuit.simulator import Bench, CircuitSimulator
from orchestrator_circuits.specs.search import Cells, at_fraction, find_frontier
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.table.simulator import TableSimulator

_VERSION = 1
_BLOCK = 256
_STRETCH = 128
_INDEX_CELLS = 2**18
_MIN_REACHABLE = 0.02
_log = logging.getLogger(__name__)


class Frontier:
    """Designs in rising order of cost, the set's `times_least` spec."""

    def __init__(self, circuit: Circuit, set_name: str, designs: Designs) -> None:
        self._cells = Cells(circuit, set_name, _INDEX_CELLS)
        self.cost = self._cells.cost

        def measure() -> Arrays:
            bench = TableSimulator().open_bench(circuit)
            return {"specs": bench.simulate(circuit.grid.values(designs)).specs}

        # Over corners this would take seconds in every command.
        recipe = _VERSION, circuit.fingerprint, zlib.crc32(designs.tobytes())
        specs = (cached("specs", recipe, measure) if circuit.corners[1:] else measure())["specs"]
        order = np.argsort(specs[:, self.cost], kind="stable")
        self.designs, self.specs = designs[order], specs[order]
        self._signs = circuit.signs
        self._given = np.delete(self.specs * circuit.signs, self.cost, axis=1).T.copy()
        # No design before the first that serves a target's cell can meet the target.
        self._cells.offer(self.specs, np.arange(len(order)))

    def witnesses(self, targets: Floats) -> NDArray[np.int64]:
        """For each target, the cheapest design that meets its other specs, or -1."""
        needed = np.ascontiguousarray(np.delete(targets * self._signs, self.cost, axis=1))
        places = self._cells.places(targets)
        starts = np.where((places >= 0).all(axis=0), self._cells.least[tuple(places)], 0)
        return np.asarray(first_meeting(self._given, needed, starts))


@lru_cache(maxsize=8)
def frontier(circuit: Circuit, set_name: str) -> Frontier | None:
    """None for a set that has no `times_least` spec. It knows nothing of a testbench's specs."""
    if not any(isinstance(rule, Slack) for rule in circuit.description.sets[set_name].values()):
        return None

    circuit = circuit.without(circuit.ngspice_only)

    def search() -> Arrays:
        try:
            bench = TableSimulator().open_bench(circuit)
        except NeedsNgspiceError as error:
            raise UserError(
                f"The set '{set_name}' uses times_least, whose search needs the table simulator. "
                f"Give that spec fixed targets instead, because: {error}"
            ) from None
        _log.info("Searching for the '%s' targets of %s, once", set_name, circuit.card_name)
        return {
            "columns": np.ascontiguousarray(find_frontier(circuit, bench, set_name).T, np.int16)
        }

    recipe = _VERSION, circuit.fingerprint, set_name
    columns = cached("frontier", recipe, search)["columns"]
    return Frontier(circuit, set_name, columns.T.astype(np.int64))


def draw_targets(circuit: Circuit, set_name: str, rng: np.random.Generator, count: int) -> Floats:
    """At least `count` targets, in whole blocks so that asking for more keeps the first ones."""
    rules = [circuit.description.sets[set_name][name] for name in circuit.specs]
    known = frontier(circuit, set_name)
    tabled = np.flatnonzero(~np.isin(circuit.specs, circuit.ngspice_only))
    blocks = [np.empty((0, len(rules)))]
    drawn = kept = 0
    while kept < count:
        targets = rng.random((_BLOCK, len(rules)))
        for column, rule in enumerate(rules):
            if isinstance(rule, Span):
                targets[:, column] = at_fraction(rule, targets[:, column])
        if known is not None and isinstance(slack := rules[tabled[known.cost]], Slack):
            witnesses = known.witnesses(targets[:, tabled])
            targets, witnesses = targets[witnesses >= 0], witnesses[witnesses >= 0]
            targets[:, tabled[known.cost]] = slack.times_least * known.specs[witnesses, known.cost]
        blocks.append(targets)
        drawn, kept = drawn + _BLOCK, kept + len(targets)
        if drawn >= 4 * _BLOCK and kept < _MIN_REACHABLE * drawn:
            raise UserError(
                f"On the model card {circuit.card_name}, a search found designs for under "
                f"{_MIN_REACHABLE:.0%} of the '{set_name}' set. Ease its targets, check that the "
                "card suits the circuit's supply and channel length, or leave it out of env.sets."
            )
    return np.concatenate(blocks)


def split_targets(circuit: Circuit, set_name: str, split: str, count: int) -> Floats:
    """A split's first targets. The spawn key keeps their random stream apart from a run's."""
    key = [zlib.crc32(word.encode()) for word in (set_name, split)]
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=key))
    return draw_targets(circuit, set_name, rng, count)[:count]


def quickest(circuit: Circuit, simulator: CircuitSimulator) -> tuple[Circuit, Bench, bool]:
    """For a long search: the circuit with the specs that it can afford, a bench, and whether that
    is the tables. They leave out the testbenches' specs."""
    with suppress(NeedsNgspiceError):
        if (rest := circuit.without(circuit.ngspice_only)).specs:
            return rest, TableSimulator().open_bench(rest), True
    return circuit, simulator.open_bench(circuit), False


def training_targets(circuit: Circuit, rest: Circuit, sets: Sequence[str], count: int) -> Floats:
    """`count` from each set, with the columns of the specs of `rest`."""
    targets = np.concatenate([split_targets(circuit, name, "train", count) for name in sets])
    return np.ascontiguousarray(targets[:, np.isin(circuit.specs, rest.specs)])


@numba.njit(cache=True)
def first_meeting(given: Floats, needed: Floats, starts: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each target, the first design from its start on that gives what it needs, or -1.

    `given` is `[spec, design]`, so that a stretch of designs is tried in vector instructions.
    """
    first, met, count = (
        np.empty(len(needed), np.int64),
        np.empty(_STRETCH, np.int64),
        given.shape[1],
    )
    for target in range(len(needed)):
        first[target], top = -1, starts[target]
        while top < count and first[target] < 0:
            size, found = min(_STRETCH, count - top), 0
            for index in range(size):
                met[index] = 1
            for spec in range(len(given)):
                stretch, least = given[spec, top : top + size], needed[target, spec]
                for index in range(size):
                    met[index] &= stretch[index] >= least
            for index in range(size):
                found += met[index]
            for index in range(size - 1 if found else -1, -1, -1):
                if met[index]:
                    first[target] = top + index
            top += size
    return first
