"""The steps of sizing: a start, a search on the tables, and its correction and check on ngspice."""

import logging
from contextlib import ExitStack, closing
from typing import Literal

import numpy as np

from orchestrator import Case, Policy, UserError
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.circuit import Circuit, Designs
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.size import starts
from orchestrator_circuits.size.benches import Counted
from orchestrator_circuits.size.correcting import verify
from orchestrator_circuits.size.figures import engineering
from orchestrator_circuits.size.refine import FAR, NEAR, Cost
from orchestrator_circuits.size.searcher import Searcher
from orchestrator_circuits.size.sizing import Sizing, met_or_missed, simulations
from orchestrator_circuits.size.verifier import open_verifier
from orchestrator_circuits.specs.targets import case_targets

Least = Literal["current", "area"]
_log = logging.getLogger(__name__)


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


def size(
    task: CircuitTask,
    policy: Policy | None,
    case: Case,
    least: Least | None,
    budget: int | None,
    seed: int = 0,
) -> Sizing:
    circuit = task.circuit.for_sign_off()
    sizing = Sizing(circuit, case_targets(circuit, [case])[0], circuit.grid.start)
    cost = cost_of(circuit, least) if least else None
    with ExitStack() as stack:
        searcher = Searcher(sizing, task.checked_simulator(), budget, seed, stack)
        task.check_against_ngspice(searcher.simulator)
        origin = _ask_run(sizing, searcher, task, policy, case, cost) if policy else None
        _meet(sizing, searcher, origin)
        trail = []
        if cost and searcher.budget and searcher.is_met():
            trail = _spend(sizing, searcher, cost, least == "area")
        try:
            with closing(open_verifier(circuit)) as verifier:
                verify(sizing, searcher, Counted(verifier, sizing.counts, "ngspice"), cost, trail)
        except UserError as error:  # the design is still worth having
            sizing.results, sizing.doubt = searcher.measure(), str(error)
        if circuit.outline.inputs and circuit.description.output:
            sizing.response = searcher.bench.response(sizing.values)
    if circuit.is_random:
        sizing.doubt = "mismatch is on, so these values are those of one random draw."
    return sizing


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
    sizing.counts[searcher.name] += count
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


def _spend(sizing: Sizing, searcher: Searcher, cost: Cost, is_area: bool) -> list[Designs]:
    """Gives each design that was the cheapest so far."""

    def price() -> str:
        amount = cost(sizing.values[None], searcher.measure())[0]
        return f"{amount * 1e12:.4g} um^2" if is_area else engineering(amount, "A")

    before, name = price(), "gate area" if is_area else "supply current"
    _log.info("Searching %s designs for the least %s", f"{searcher.budget:,}", name)
    found = searcher.search(NEAR, cost)
    change = f"took the {name} from {before} to {(after := price())}"
    if after == before:
        change = f"found no lower {name} than {before}"
    sizing.story.append(f"A search of {simulations(found.simulations)} {change}.")
    return found.trail
