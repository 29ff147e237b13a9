"""The steps of sizing: a start, a search on the tables, and its correction and check on ngspice."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator import Case, Policy, UserError
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.circuit import Circuit, Designs
from orchestrator_circuits.circuit.figures import engineering
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.size import starts
from orchestrator_circuits.size.benches import Counted
from orchestrator_circuits.size.correcting import verify
from orchestrator_circuits.size.refine import FAR, NEAR, Cost
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing, met_or_missed, simulations
from orchestrator_circuits.size.verifier import open_verifier
from orchestrator_circuits.size.yielding import reach_yield, verify_yield
from orchestrator_circuits.specs.targets import case_targets
from orchestrator_circuits.variation.draws import YieldGoal
from orchestrator_circuits.variation.sampling import Sampler

Least = Literal["current", "area"]
COST_NAMES: dict[Least, str] = {"current": "supply current", "area": "gate area"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What is asked for, apart from the targets."""

    least: Least | None = None
    budget: int | None = None
    seed: int = 0
    goal: YieldGoal | None = None
    sampler: Sampler | None = None
    """Draws the dies that verify the `goal`. None if there is no goal."""


def cost_of(circuit: Circuit, least: Least) -> Cost:
    """Raises `UserError` at once if the circuit has no such figure."""
    if least == "area":
        if not gate_area(circuit, circuit.grid.values(circuit.grid.start[None])).any():
            raise UserError("least=area lowers gate area, and this circuit has no transistors.")
        return lambda values, results: gate_area(circuit, values)
    if not circuit.description.supply:
        raise UserError(
            "least=current needs a supply to measure. Name its source under `supply` in the "
            "circuit's file, or use least=area."
        )
    return lambda values, results: results.supply_current


def price(least: Least, amount: float) -> str:
    return f"{amount * 1e12:.4g} um^2" if least == "area" else engineering(amount, "A")


def size(
    task: CircuitTask, policy: Policy | None, cases: Sequence[Case], request: Request
) -> list[Sizing]:
    """A design for each case. Each begins at the one before, so the hardest should come first."""
    circuit, sizings = task.circuit.for_sign_off(), list[Sizing]()
    cost = cost_of(circuit, request.least) if request.least else None
    if request.sampler:
        request.sampler.check(circuit.grid.values(circuit.grid.start))
    with ExitStack() as stack:
        searcher = Searcher(circuit, task.checked_simulator(), request.budget, request.seed, stack)
        task.check_against_ngspice(searcher.simulator)
        for case in cases:
            if cases[1:]:
                _log.info("Sizing point %d of %d", len(sizings) + 1, len(cases))
            start = sizings[-1].design if sizings else circuit.grid.start
            sizing = Sizing(circuit, case_targets(circuit, [case])[0], start, goal=request.goal)
            searcher.begin(sizing)
            origin = _ask_run(sizing, searcher, task, policy, case, cost) if policy else None
            _meet(sizing, searcher, origin)
            _finish(sizing, searcher, request, cost)
            sizing.story[:0], sizing.counts = searcher.notes, searcher.counts.copy()
            sizings.append(sizing)
    return sizings


def _finish(sizing: Sizing, searcher: Searcher, request: Request, cost: Cost | None) -> None:
    """The steps after the first search: reach the yield, lower the cost and verify on ngspice."""
    circuit, sampler, trail = sizing.circuit, request.sampler, []
    if sampler and request.goal and searcher.is_met():
        searcher.seek_yield(sampler.mismatched, request.goal.allowed)
        reach_yield(sizing, searcher, request.goal)
    if cost and request.goal and searcher.allowed > request.goal.allowed:
        sizing.story.append(f"That leaves no margin to spend on least={request.least}.")
    elif cost and request.least and searcher.budget and searcher.is_met():
        trail = _spend(sizing, searcher, cost, request.least)
    try:
        with closing(open_verifier(circuit)) as opened:
            verifier = Counted(opened, searcher.counts, "ngspice")
            if is_nominal := searcher.bench is searcher.nominal:
                verify(sizing, searcher, verifier, cost, trail)
            if sampler and not (is_nominal and sizing.miss):
                verify_yield(sizing, searcher, verifier, sampler, cost, trail)
    except UserError as error:  # the design is still worth having
        results = searcher.nominal.simulate(sizing.values[None]).widened(searcher.columns)
        sizing.results, sizing.doubt, sizing.draws = results, str(error), None
        sizing.circuit = circuit.at(*searcher.corners)
    if circuit.outline.inputs and circuit.description.output:
        hertz, responses = searcher.nominal.response(sizing.values)
        names = (circuit.corners[each].name for each in searcher.corners)
        sizing.response = hertz, dict(zip(names, responses, strict=True))
    if circuit.is_random:
        sizing.doubt = "mismatch is on, so these values are those of one random draw."


def _ask_run(
    sizing: Sizing,
    searcher: Searcher,
    task: CircuitTask,
    policy: Policy,
    case: Case,
    cost: Cost | None,
) -> str:
    """Take the best design that the run knows, and say which that is."""
    sizing.story += starts.beyond_training(task, sizing.targets)
    sizing.design, is_met, count = starts.play(task, policy, case)
    searcher.counts[searcher.name] += count
    sizing.story.append(f"The policy {met_or_missed(is_met)} the spec in {simulations(count)}.")
    if searcher.budget and (cost or not is_met):
        designs = np.vstack([sizing.design, starts.stored_designs(task, sizing.targets)])
        results = searcher.bench.simulate(values := sizing.circuit.grid.values(designs))
        misses = searcher.misses(results)
        if best := np.lexsort([cost(values, results) if cost else misses, misses])[0]:
            sizing.design = designs[best]
            how = "comes nearer" if misses[best] else "costs less" if is_met else "meets it"
            sizing.story.append(f"A design that the run stored {how}.")
            return "that design"
    return "the policy's best design"


def _meet(sizing: Sizing, searcher: Searcher, origin: str | None) -> None:
    if (is_met := searcher.is_met()) or not searcher.budget:
        sizing.story += [] if origin else [f"The start design {met_or_missed(is_met)} the spec."]
        return
    found, goal = searcher.search(NEAR if origin else FAR), "it" if origin else "the spec"
    verdict = f"met {goal}" if found.is_local else f"stalled, began again elsewhere and met {goal}"
    verdict = verdict if found.met else f"found no design that meets {goal}"
    search = f"A local search from {origin}" if origin else "A search"
    sizing.story.append(f"{search} {verdict} in {simulations(found.simulations)}.")


def _spend(sizing: Sizing, searcher: Searcher, cost: Cost, least: Least) -> list[Designs]:
    """Spend the margins on lowering the cost. Returns each design that was the cheapest so far."""

    def now() -> str:
        return price(least, cost(sizing.values[None], searcher.measure())[0])

    before, name = now(), COST_NAMES[least]
    _log.info("Searching %s designs for the least %s", f"{searcher.budget:,}", name)
    found = searcher.search(NEAR, cost)
    change = f"took the {name} from {before} to {(after := now())}"
    if after == before:
        change = f"found no lower {name} than {before}"
    sizing.story.append(f"A search of {searcher.effort(found)} {change}.")
    return found.trail
