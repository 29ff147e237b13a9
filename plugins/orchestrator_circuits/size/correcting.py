"""Has ngspice check a design, and searches again with the targets moved by what it says."""

import numpy as np

from orchestrator_circuits.circuit import Designs, Floats
from orchestrator_circuits.env import Flags
from orchestrator_circuits.simulator import Bench
from orchestrator_circuits.size.refine import CLOSE, GUARD, NEAR, Cost, Found, refine
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing, met_or_missed, simulations

_ROUNDS = 6
_ROUND_SHARE = 0.05
"""Of the budget, for a round that only has to find its way back to the least cost."""
_LAST_BUDGET = 100


def verify(
    sizing: Sizing, searcher: Searcher, verifier: Bench, cost: Cost | None, spare: Designs
) -> None:
    """Leaves the best design that ngspice has measured, with its results.

    `spare` is the design from before the margins were spent.
    """
    is_hopeful = searcher.is_met() and searcher.budget
    sizing.results = verifier.simulate(sizing.values[None])
    if not (sizing.miss and is_hopeful):
        return
    tried, needs_testbenches = [(sizing.miss, sizing.design)], False
    for number in range(_ROUNDS if searcher.is_fast else 0):
        if cost and number == _ROUNDS - 2 and not needs_testbenches:
            sizing.story.append("The search goes back to the design that had margins to spend.")
            sizing.design, cost = spare, None
            sizing.results = verifier.simulate(sizing.values[None])
            if not sizing.miss:
                return
        theirs = sizing.results.specs[0]
        is_missed = ~((theirs - sizing.targets) * sizing.circuit.signs >= 0)
        searcher.aims = _aims(sizing, searcher.measure().specs[0], theirs, number)
        if needs_testbenches:
            found = searcher.search_with_testbenches(CLOSE, cost, share=0.2)
        elif needs_testbenches := is_missed[~searcher.columns].any():
            found = searcher.search_with_testbenches(NEAR, cost, share=1)
        else:
            found = _search_again(searcher, theirs, is_missed, cost)
        sizing.results = verifier.simulate(sizing.values[None])
        names = " and ".join(np.array(sizing.circuit.specs)[is_missed])
        sizing.story.append(
            f"On ngspice that design missed {names}. A corrected search of "
            f"{simulations(found.simulations)} gave one that {met_or_missed(not sizing.miss)} "
            "the spec there."
        )
        if not sizing.miss:
            return
        tried.append((sizing.miss, sizing.design))
        if not found.met:
            break
    start, budget = min(tried, key=lambda each: each[0])[1], min(searcher.budget, _LAST_BUDGET)
    found = refine(
        sizing.circuit, searcher.ngspice(verifier), sizing.targets, start, budget, None, CLOSE
    )
    sizing.design = found.design
    sizing.results = verifier.simulate(sizing.values[None])
    sizing.story.append(
        f"That design missed on ngspice, and a local search there "
        f"{'met' if found.met else 'did not meet'} the spec in {simulations(found.simulations)}."
    )


def _search_again(searcher: Searcher, theirs: Floats, is_missed: Flags, cost: Cost | None) -> Found:
    if (
        np.isnan(_ratios(searcher.measure().specs[0], theirs)) & is_missed & searcher.columns
    ).any():
        # ngspice sees another operating point or an oscillation, which no shift makes up for.
        searcher.leap(NEAR / 2)
        return searcher.search(NEAR / 2, cost, 4 * _ROUND_SHARE if cost else 1)
    found = searcher.search(CLOSE, cost, _ROUND_SHARE if cost else 1)
    return found if found.met or not cost else searcher.search(CLOSE)


def _ratios(ours: Floats, theirs: Floats) -> Floats:
    """NaN where the simulators differ by more than the tables' error could explain."""
    with np.errstate(all="ignore"):
        ratios = ours / theirs
    return np.where((ratios > 0.5) & (ratios < 2), ratios, np.nan)


def _aims(sizing: Sizing, ours: Floats, theirs: Floats, number: int) -> Floats:
    """What the tables must give for ngspice to give the targets. Each round keeps more in hand."""
    targets = sizing.targets
    aims = targets * np.nan_to_num(_ratios(ours, theirs), nan=1)
    spare = np.where(np.isnan(ours), 0, GUARD * (3**number - 1))
    return np.asarray(aims + spare * np.abs(targets) * sizing.circuit.signs)
