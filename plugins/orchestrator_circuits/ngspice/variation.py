"""Runs one design on ngspice with the kit's random variation: drawn, or a source at a time."""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from orchestrator.toolkit.support import threads
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Corner, Deck
from orchestrator_circuits.circuit.one_design import for_design, with_starts
from orchestrator_circuits.circuit.progress import in_parallel
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.ngspice.loaded import SEED
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.spice.nudges import NUDGE, PICK, with_nudges
from orchestrator_circuits.spice.statements import Statement

_DRAWS_A_JOB = 500
_NO_SOURCE = 0.5
_Deck = TypeVar("_Deck", Deck, Corner)


class Nudges(NamedTuple):
    """One design at one corner."""

    nominal: Results
    moved: Floats
    """`[source, up or down, spec]`, with that source moved by a standard deviation."""
    owners: list[list[str]]
    """For each spec, the owners of the sources in the deck that measures it."""
    has_effect: bool
    """Whether any source changes a spec, a voltage or the supply's current."""


def draw(random: Circuit, values: Floats, seeds: Floats) -> Floats:
    """`[draw, corner, spec]`. ngspice itself draws, so a seed gives one die at every corner."""
    corners = range(len(random.corners))
    count = -(-len(seeds) // _DRAWS_A_JOB)
    count += -count % threads() if len(corners) < threads() else 0
    shares = np.array_split(seeds, min(count, len(seeds)))

    def simulate(job: tuple[int, Floats]) -> Floats:
        circuit = with_starts(for_design(random.at(job[0]), values), {SEED: 1})
        with closing(NgspiceSimulator().open_bench(circuit)) as bench:
            return bench.simulate(_rows(values, job[1][:, None])).specs

    parts = in_parallel(simulate, [(x, share) for x in corners for share in shares], "draws")
    return np.concatenate(parts).reshape(len(corners), len(seeds), -1).swapaxes(0, 1)


def nudge(random: Circuit, values: Floats) -> Nudges:
    """At the first corner. Raises `UserError` if the design has no operating point."""
    circuit, owners = for_design(random.at(0), values), dict[str | None, list[str]]()

    def rewritten(deck: _Deck, name: str | None) -> _Deck:
        nudged = with_nudges(deck.card + deck.netlist)
        lines: tuple[Statement, ...] = tuple(nudged.statements)
        owners[name] = nudged.owners
        head = Statement(f".param {PICK}=0 {NUDGE}=1", circuit.card_name, 0)
        return replace(deck, card=(head, *lines[: len(deck.card)]), netlist=lines[len(deck.card) :])

    testbenches = tuple(rewritten(deck, deck.name) for deck in circuit.corners[0].testbenches)
    corner = replace(rewritten(circuit.corners[0], None), testbenches=testbenches)
    circuit = replace(circuit, corners=(corner,), checks_stability=False, steps_follower=False)
    count = max(map(len, owners.values()))
    picks = [(0, 0), *((number + 1, way) for number in range(count) for way in (1, -1))]
    circuit = with_starts(circuit, {PICK: _NO_SOURCE, NUDGE: 1})
    with closing(NgspiceSimulator().open_bench(circuit)) as bench:
        results = bench.simulate(_rows(values, np.array(picks)))
    everything = np.column_stack([results.specs, results.voltages, results.supply_current])
    return Nudges(
        Results(results.specs[:1], results.voltages[:1], results.supply_current[:1]),
        results.specs[1:].reshape(count, 2, len(circuit.specs)),
        [owners[spec.testbench] for spec in circuit.description.specs.values()],
        not np.allclose(everything, everything[0], rtol=1e-9, atol=0, equal_nan=True),
    )


def _rows(values: Floats, columns: Floats) -> Floats:
    return np.column_stack([np.tile(values, (len(columns), 1)), columns])
