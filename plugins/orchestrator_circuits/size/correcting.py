"""Checks a design on ngspice. If it misses there, shifts the targets and searches again."""

import logging

import numpy as np

from orchestrator_circuits.circuit.circuit import Designs, Flags, Floats
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.size.refine import CLOSE, GUARD, NEAR, Cost, Found, refine, scales
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing, met_or_missed, simulations
from orchestrator_circuits.variation.spread import AtYield

_ROUNDS = 6
_ROUND_SHARE = 0.05
"""The share of the budget for a round that lowers the cost again after a small correction."""
_CORNER_SHARE = 0.5
_LAST_BUDGET, _TRAIL = 100, 32
_log = logging.getLogger(__name__)


def verify(
    sizing: Sizing, searcher: Searcher, verifier: Bench, cost: Cost | None, trail: list[Designs]
) -> None:
    """Check the design on ngspice, correct it if it misses, and put the outcome in `sizing`.

    `trail` has the designs that led to this one as its cost fell.
    """
    sizing.results = verifier.simulate(sizing.values[None])
    _bind_corners(sizing, searcher, verifier, cost)
    if not (sizing.miss and searcher.is_met() and searcher.budget):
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
        if isinstance(results := sizing.results, AtYield):
            # The search sees a testbench's specs without mismatch, so their aims must allow for it.
            room = results.nominal.specs[0] - results.specs[0]
            searcher.aims += np.where(searcher.columns, 0, np.nan_to_num(room))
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
            f"{searcher.effort(found)} gave one that {met_or_missed(not sizing.miss)} "
            "the spec there."
        )
        _bind_corners(sizing, searcher, verifier, cost)
        if not sizing.miss:
            return
        tried.append((sizing.miss, sizing.design))
        if not found.met:
            break
    if isinstance(sizing.results, AtYield):  # The random draws that follow will decide.
        return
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


def _bind_corners(sizing: Sizing, searcher: Searcher, verifier: Bench, cost: Cost | None) -> None:
    """While a spec is missed worst at a corner that the search lacks, add that and search again."""
    circuit = sizing.circuit
    while sizing.miss and searcher.budget and searcher.is_met():
        worst = sizing.results.worst_corners(circuit.signs)[_missed(sizing)]
        if not (new := sorted(set(worst.tolist()) - set(searcher.corners))):
            return
        names = ", ".join(circuit.corners[each].name for each in new)
        _log.info("Adding the corner%s %s to the search", "s" * (len(new) > 1), names)
        searcher.add_corners(new)
        if searcher.search(NEAR).met and cost:
            searcher.search(NEAR, cost, _CORNER_SHARE)
        sizing.results = verifier.simulate(sizing.values[None])
        sizing.story.append(
            f"On ngspice that design missed at {names}, so the search went on there."
        )


def _disagree(sizing: Sizing, searcher: Searcher) -> bool:
    """Whether shifted targets cannot help, as when ngspice finds an oscillation or another bias."""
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
    return np.asarray(aims + spare * scales(sizing.circuit, targets) * sizing.circuit.signs)
