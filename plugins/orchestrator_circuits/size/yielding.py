"""Sizes for a yield: by slopes on the tables, then by slopes on ngspice, and last by its draws."""

from typing import cast

import numpy as np

from orchestrator_circuits.circuit.circuit import Designs, Floats
from orchestrator_circuits.circuit.figures import percent
from orchestrator_circuits.circuit.simulator import Bench, Results
from orchestrator_circuits.size.correcting import verify
from orchestrator_circuits.size.draws_report import yield_words
from orchestrator_circuits.size.refine import NEAR, Cost
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.variation.benches import YieldBench, deviations_on_ngspice
from orchestrator_circuits.variation.draws import Draws, YieldGoal
from orchestrator_circuits.variation.sampling import Sampler
from orchestrator_circuits.variation.spread import AtYield, straight

_ATTEMPTS, _LONGEST_STRETCH = 3, 4
_ROOM = 1.2
"""A lowered goal allows this many times the failures of the best design."""
_FEW_DRAWS = 500
"""A design that seems far from its goal gets these first, and no more if they refute it."""


def reach_yield(sizing: Sizing, searcher: Searcher, goal: YieldGoal) -> None:
    """Search on from a design that meets the spec without mismatch, for one that has the yield."""
    if searcher.budget and not searcher.is_met():
        found = searcher.search(NEAR)
        outcome = "one that should have" if found.met else "none that would have"
        sizing.story.append(
            f"A search of {found.simulations:,} designs under mismatch found {outcome} a yield of "
            f"{percent(1 - goal.allowed)}, which leaves room to verify {percent(goal.wanted)}."
        )
        if not found.met:
            _seek_best(sizing, searcher)


def verify_yield(
    sizing: Sizing,
    searcher: Searcher,
    nominal: Bench,
    sampler: Sampler,
    cost: Cost | None,
    trail: list[Designs],
) -> None:
    """Verify the yield by draws on ngspice, and search again if it is too low. Fills `sizing`."""
    goal, width = sizing.goal, len(sizing.targets)
    assert goal is not None

    def shares() -> tuple[Floats, Floats]:
        """Each spec keeps the share of failures that the search gave it, so the two compare."""
        allowed = np.full(width, max(searcher.allowed, goal.allowed) / width)
        if isinstance(ours := searcher.bench.simulate(sizing.values[None]), AtYield):
            allowed[searcher.columns] = ours.shares[0]
        return sizing.targets, allowed

    def slopes(values: Floats) -> Floats:
        return deviations_on_ngspice(sampler.random, values) * searcher.stretch

    verifier = YieldBench(sizing.circuit, nominal, slopes, shares)
    for attempt in range(1, _ATTEMPTS + 1):
        was_reached = searcher.is_met()
        verify(sizing, searcher, verifier, None if searcher.allowed > goal.allowed else cost, trail)
        if was_reached and not searcher.is_met():
            _seek_best(sizing, searcher)
            verify(sizing, searcher, verifier, None, [])
        is_reached = searcher.is_met() and searcher.allowed <= goal.allowed
        estimate = cast(AtYield, sizing.results)
        is_near = is_reached or estimate.risks.sum() < 2 * (1 - goal.wanted)
        for count in [_FEW_DRAWS] * (not is_near and goal.count > _FEW_DRAWS) + [goal.count]:
            sizing.draws = draws = sampler.on_ngspice(
                sizing.values, sizing.targets, count, estimate
            )
            searcher.counts["ngspice"] += count
            if draws.interval[1] < goal.wanted:
                break
        if not (sizing.misses_yield and is_reached and searcher.budget) or attempt == _ATTEMPTS:
            break
        sizing.story.append(f"On ngspice that design had {yield_words(draws)}. That is too low.")
        searcher.stretch *= _stretch(estimate, draws)
        if not searcher.search(NEAR, share=0.5).met:
            _seek_best(sizing, searcher)
        elif cost:
            searcher.search(NEAR, cost, share=0.3)
    sizing.results = estimate.nominal
    if goal.count < goal.least_count and not sizing.misses_yield:
        sizing.doubt = (
            f"{goal.count:,} draws are too few for a yield of {percent(goal.wanted)}, which takes "
            f"at least {goal.least_count:,}. Raise monte_carlo=, or leave it out."
        )


def _seek_best(sizing: Sizing, searcher: Searcher) -> None:
    """Search for the highest yield among the designs that meet the spec without mismatch.

    The goal is then lowered to it, so that ngspice and the testbenches still correct the design.
    """

    def risk(values: Floats, results: Results) -> Floats:
        assert isinstance(results, AtYield)
        return np.asarray(results.risks.sum(axis=1))

    if not (isinstance(bench := searcher.bench, YieldBench) and searcher.budget):
        return
    bench.keeps_nominal, searcher.aims = True, sizing.targets.copy()
    found = searcher.search(NEAR, risk, share=0.5)
    bench.keeps_nominal = False
    lowered = _ROOM * bench.simulate(sizing.values[None]).risks.sum() / searcher.columns.mean()
    if not searcher.is_met() and lowered < 0.5:
        searcher.allowed = max(lowered, searcher.allowed)
    sizing.story.append(
        f"A search of {found.simulations:,} designs then looked for the best yield."
    )


def _stretch(estimate: AtYield, draws: Draws) -> Floats:
    """For each spec that draws miss, how much longer its tail is than its slopes tell."""
    circuit, tails = draws.circuit, estimate.specs[0].copy()
    is_missed = draws.misses.any(axis=0)
    for column in np.flatnonzero(is_missed).tolist():
        if len(values := draws.measured(column) * circuit.signs[column]):
            tails[column] = np.quantile(values, estimate.shares[0, column]) * circuit.signs[column]
    nominal, ours, theirs = straight(
        circuit, np.array([estimate.nominal.specs[0], estimate.specs[0], tails])
    )
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num((theirs - nominal) / (ours - nominal), nan=1)
    # Draws that could not be measured say only that more margin is needed.
    least = np.where(np.isnan(draws.specs).any(axis=0), 1.3, 1.02)
    return np.where(is_missed, ratios.clip(least, _LONGEST_STRETCH), 1)
