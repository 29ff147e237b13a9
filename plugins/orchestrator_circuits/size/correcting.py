"""Has ngspice check a design, and searches again with the targets moved by what it says."""

import numpy as np

from orchestrator_circuits.circuit.circuit import Designs, Flags, Floats
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.size.refine import CLOSE, GUARD, NEAR, Cost, Found, refine
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing, met_or_missed, simulations

_ROUNDS = 6
_ROUND_SHARE = 0.05
"""Of the budget, for a round that only has to find its way back to the least cost."""
_LAST_BUDGET, _TRAIL = 100, 32


def verify(
    sizing: Sizing, searcher: Searcher, verifier: Bench, cost: Cost | None, trail: list[Designs]
) -> None:
    """Leaves the best design that ngspice has measured, with its results.

    `trail` has the designs that led to this one as its cost fell.
    """
    is_hopeful = searcher.is_met() and searcher.budget
    sizing.results = verifier.simulate(sizing.values[None])
    if not (sizing.miss and is_hopeful):
        return
    tried, needs_testbenches = [(sizing.miss, sizing.design)], False
    for number in range(_ROUNDS if searcher.is_fast else 0):
        if cost and not needs_testbenches and _disagree(sizing, searcher):
            _go_back(sizing, searcher, verifier, trail)
            cost = None  # Lowering it again would lead to the same place.
            if not sizing.miss:
                return
        theirs, is_missed = sizing.results.specs[0], _missed(sizing)
        searcher.aims = _aims(sizing, searcher.measure().specs[0], theirs, number)
        if needs_testbenches:
            found = searcher.search_with_testbenches(CLOSE, cost, share=0.2)
        elif needs_testbenches := bool(is_missed[~searcher.columns].any()):
            found = searcher.search_with_testbenches(NEAR, cost, share=1)
        else:
            found = _search_again(sizing, searcher, cost)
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


def _disagree(sizing: Sizing, searcher: Searcher) -> bool:
    """Whether ngspice sees what no shift makes up for: an oscillation, or another bias."""
    ratios = _ratios(searcher.measure().specs[0], sizing.results.specs[0])
    return bool((np.isnan(ratios) & _missed(sizing) & searcher.columns).any())


def _missed(sizing: Sizing) -> Flags:
    spare = (sizing.results.specs[0] - sizing.targets) * sizing.circuit.signs
    return np.asarray(np.isnan(spare) | (spare < 0))


def _go_back(sizing: Sizing, searcher: Searcher, verifier: Bench, trail: list[Designs]) -> None:
    """Find by bisection a late design of the trail that the simulators agree on, or its first."""
    why = "is unstable" if sizing.results.is_unstable else "is far from the tables' values"
    trail = trail[:: len(trail) // _TRAIL + 1]
    good, bad = 0, len(trail)
    while bad - good > 1:
        sizing.design = trail[middle := (good + bad) // 2]
        sizing.results = verifier.simulate(sizing.values[None])
        good, bad = (good, middle) if _disagree(sizing, searcher) else (middle, bad)
    sizing.design = trail[good]
    sizing.results = verifier.simulate(sizing.values[None])
    sizing.story.append(f"On ngspice that design {why}, so an earlier and dearer one is taken.")


def _search_again(sizing: Sizing, searcher: Searcher, cost: Cost | None) -> Found:
    if _disagree(sizing, searcher):
        searcher.leap(NEAR)
        return searcher.search(NEAR)
    found = searcher.search(CLOSE, cost, _ROUND_SHARE if cost else 1)
    return found if found.met or not cost else searcher.search(CLOSE)


def _ratios(ours: Floats, theirs: Floats) -> Floats:
    """NaN where the simulators differ by more than the tables' error could explain."""
    with np.errstate(all="ignore"):
        ratios = ours / theirs
    return np.where((ratios > 0.5) & (ratios < 2), ratios, np.nan)


def _aims(sizing: Sizing, ours: Floats, theirs: Floats, number: int) -> Floats:
    """What the tables must give for ngspice to give the targets. Each round adds more margin."""
    targets = sizing.targets
    aims = targets * np.nan_to_num(_ratios(ours, theirs), nan=1)
    spare = np.where(np.isnan(ours), 0, GUARD * (3**number - 1))
    return np.asarray(aims + spare * np.abs(targets) * sizing.circuit.signs)
