"""The steps of sizing: the policy, a search where it is needed, and the check on ngspice."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator import Case, Policy, UserError
from orchestrator.evaluation import evaluate
from orchestrator_circuits.area import gate_area
from orchestrator_circuits.circuit import Circuit, Designs, Floats, Span
from orchestrator_circuits.env import case_targets
from orchestrator_circuits.margins import shortfall
from orchestrator_circuits.simulator import Bench, Results, TableSimulator
from orchestrator_circuits.size.figures import engineering
from orchestrator_circuits.size.refine import Cost, refine
from orchestrator_circuits.size.verifier import open_verifier
from orchestrator_circuits.task import CircuitTask

Least = Literal["current", "area"]
_TABLE_BUDGET, _SLOW_BUDGET, _CORRECTION_BUDGET = 200_000, 2000, 100


@dataclass
class Sizing:
    """A design on its way to the user, with what the last simulator said of it."""

    circuit: Circuit
    targets: Floats
    design: Designs
    results: Results = field(init=False)
    story: list[str] = field(default_factory=list)
    """How it came about, a sentence a step."""
    doubt: str | None = None
    """Why ngspice has not checked it, if it has not."""

    @property
    def values(self) -> Floats:
        return self.circuit.grid.values(self.design)

    @property
    def miss(self) -> float:
        return float(shortfall(self.results.specs[0], self.targets, self.circuit.signs))

    def measure(self, bench: Bench) -> None:
        self.results = bench.simulate(self.values[None])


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
    task: CircuitTask, policy: Policy, case: Case, least: Least | None, budget: int | None
) -> Sizing:
    circuit, simulator = task.circuit, task.checked_simulator()
    cost = cost_of(circuit, least) if least else None
    is_fast = isinstance(simulator, TableSimulator)
    if budget is None:
        budget = (_TABLE_BUDGET if is_fast else _SLOW_BUDGET) // len(circuit.corners)

    (outcome,) = evaluate(task, policy, [case], "size").outcomes
    design = circuit.grid.nearest(np.log([outcome.details[name] for name in circuit.grid.names]))
    sizing = Sizing(circuit, case_targets(circuit, [case])[0], design)
    sizing.story += _beyond_training(task, sizing.targets)
    verdict = "met the spec" if outcome.metrics["success"] else "missed the spec"
    sizing.story.append(f"The policy {verdict} in {_count(outcome.metrics['simulations'])}.")

    with closing(simulator.open_bench(circuit)) as bench:
        sizing.measure(bench)
        if sizing.miss and budget:
            _search_on(sizing, bench, budget)
        if cost and not sizing.miss and budget:
            _spend(sizing, bench, budget, cost, least == "area")
    try:
        with closing(open_verifier(circuit)) as verifier:
            _verify(sizing, verifier, min(budget, _CORRECTION_BUDGET))
    except UserError as error:  # the design is still worth having
        sizing.doubt = str(error)
    return sizing


def _beyond_training(task: CircuitTask, targets: Floats) -> Iterator[str]:
    """These may also be slips, such as a gain meant in decibels."""
    description = task.circuit.description
    for (name, spec), target in zip(description.specs.items(), targets, strict=True):
        rules = [description.sets[each][name] for each in task.sets]
        spans = [rule for rule in rules if isinstance(rule, Span)]
        if len(spans) == len(rules):
            low, high = min(span.low for span in spans), max(span.high for span in spans)
            if not low <= target <= high:
                given, *ends = (engineering(x, spec.unit) for x in (target, low, high))
                known = " to ".join(dict.fromkeys(ends))
                yield f"The target for {name} is {given}, and the policy was trained on {known}."


def _search_on(sizing: Sizing, bench: Bench, budget: int) -> None:
    found = refine(sizing.circuit, bench, sizing.targets, sizing.design, budget)
    sizing.design = found.design
    sizing.measure(bench)
    if not found.met:
        verdict = "found no design that meets it"
    else:
        verdict = "met it" if found.is_local else "stalled, began again elsewhere and met it"
    sizing.story.append(
        f"A local search from the policy's best design {verdict} in {_count(found.simulations)}."
    )


def _spend(sizing: Sizing, bench: Bench, budget: int, cost: Cost, is_area: bool) -> None:
    def price() -> str:
        amount = cost(sizing.values[None], sizing.results)[0]
        return f"{amount * 1e12:.4g} um^2" if is_area else engineering(amount, "A")

    before = price()
    found = refine(sizing.circuit, bench, sizing.targets, sizing.design, budget, cost)
    sizing.design = found.design
    sizing.measure(bench)
    name = "gate area" if is_area else "supply current"
    change = f"took the {name} from {before} to {price()}"
    if price() == before:
        change = f"found no lower {name} than {before}"
    sizing.story.append(f"A search of {_count(found.simulations)} {change}.")


def _verify(sizing: Sizing, verifier: Bench, budget: int) -> None:
    was_met = not sizing.miss
    sizing.measure(verifier)
    if sizing.miss and was_met and budget:
        found = refine(sizing.circuit, verifier, sizing.targets, sizing.design, budget)
        sizing.design = found.design
        sizing.measure(verifier)
        sizing.story.append(
            f"That design missed on ngspice, and a local search there "
            f"{'met' if found.met else 'did not meet'} the spec in {_count(found.simulations)}."
        )


def _count(simulations: float) -> str:
    return f"{simulations:,.0f} simulation{'' if simulations == 1 else 's'}"
