"""The design that a search begins from, when there is a run to ask."""

from collections.abc import Iterator

import numpy as np

from orchestrator import Case, Policy
from orchestrator.toolkit.envs import evaluate
from orchestrator_circuits.baselines.designs_seen import read_designs
from orchestrator_circuits.circuit.circuit import Designs, Floats
from orchestrator_circuits.circuit.description import Span
from orchestrator_circuits.circuit.figures import engineering
from orchestrator_circuits.envs.task import CircuitTask
from orchestrator_circuits.specs.margins import least_margins

_STORED_TRIES = 30


def play(task: CircuitTask, policy: Policy, case: Case) -> tuple[Designs, bool, int]:
    """The policy's best design in one episode, whether it meets the case, and its simulations."""
    grid = task.circuit.grid
    (outcome,) = evaluate(task, policy, [case], "size").outcomes
    design = grid.nearest(np.log([outcome.details[name] for name in grid.names]))
    return design, bool(outcome.metrics["success"]), int(outcome.metrics["simulations"])


def stored_designs(task: CircuitTask, targets: Floats) -> Designs:
    """Of those that the run kept, the ones with most margin, and the cheapest that pass."""
    circuit = task.circuit
    if task.designs_seen is None:
        return np.empty((0, len(circuit.grid.names)), np.int64)
    designs, specs = read_designs(task.designs_seen, circuit)
    margins = least_margins(circuit, specs, targets[None])[0]
    chosen = [np.argsort(-margins, kind="stable")[:_STORED_TRIES]]
    for column, spec in enumerate(circuit.description.specs.values()):
        if spec.measure in ("supply_current", "power", "area"):
            costs = np.where(margins >= 0, specs[:, column], np.inf)
            chosen.append(
                np.argsort(costs, kind="stable")[: min(_STORED_TRIES, (margins >= 0).sum())]
            )
    return designs[np.unique(np.concatenate(chosen))]


def beyond_training(task: CircuitTask, targets: Floats) -> Iterator[str]:
    """A note for each target outside the trained range. It may be a slip, such as a missing dB."""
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
