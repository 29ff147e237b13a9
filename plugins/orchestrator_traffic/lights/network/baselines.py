"""The baselines of a user's network, each tuned on training cases."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator import Case, Outcome
from orchestrator_traffic.lights.control.controllers import Actuated
from orchestrator_traffic.lights.network.controllers import Greedy, Pressure, Rule
from orchestrator_traffic.lights.network.plans import Plan
from orchestrator_traffic.lights.network.trials import Method, Trials
from orchestrator_traffic.lights.network.views import stickiness

log = logging.getLogger(__name__)
PLANS = ("fixed_time", "actuated_plan")
"""The baselines that plain SUMO can run."""
_CLOSE = 1.15
"""Settings whose delay on the first case exceeds the best by this factor play no further cases."""


def scored(tuning: Trials, trials: Trials, cases: Sequence[Case]) -> dict[str, list[Outcome]]:
    names, outcomes = list(dict.fromkeys(trials.task.compare_with)), {}
    for number, name in enumerate(names, 1):
        log.info("Baseline %d of %d: %s", number, len(names), name.replace("_", " "))
        method, phases = tuned(tuning, name)
        (played,) = trials.play([method], cases, phases)
        outcomes[str(name)] = [trial.outcome for trial in played]
    return outcomes


def tuned(trials: Trials, name: str) -> tuple[Method, str]:
    """The best settings that the search finds, and the `env.phases` under which they play."""
    task, least = trials.task, trials.task.min_green_seconds
    cases = task.cases("train", task.tuning_cases)["default"]
    # A green can only end at a decision, so with long ones most of these would be alike.
    holds = (0, least + 5, least + 12) if task.decision_seconds < 10 else (0, least + 10)
    reaches = (50, 100, np.inf)
    starts: list[Any]
    phases, options = "cycle", dict[str, Sequence[Any]]()
    match name:
        case "own_program":
            return None, phases
        case "fixed_time":
            starts = [Plan(factor=factor) for factor in (1, 0.25, 0.4, 0.65, 1.4)]
            if flows := _flows(trials, cases[0]):
                starts += [Plan(factor=factor, flows=flows) for factor in (0.7, 1, 1.4, 2)]
        case "actuated":
            starts = [Actuated(least, gap, 10) for gap in (2, 3, 5)]
        case "actuated_plan":
            starts = [Plan("delay_based"), *(Plan("actuated", gap=gap) for gap in (2, 3, 5))]
            options = {"least_share": (0.4, 0.8), "longest": (25, 70)}
        case "max_pressure":
            starts = [Pressure(hold, halting) for hold in holds for halting in (False, True)]
            phases, options = "any", {"metres": reaches}
        case "cyclic_max_pressure":
            starts = [
                Pressure(hold, metres=100, stickiness=x) for hold in holds[:2] for x in (2, 4)
            ]
            options = {"metres": reaches, "stickiness": (1.3, 8), "halting_only": (True,)}
        case "greedy":
            starts = [Greedy(hold) for hold in holds]
            phases, options = "any", {"metres": (100,)}
        case _:
            usual = stickiness(task.decision_seconds)
            starts = [Rule(stickiness=usual * factor) for factor in (1, 0.8, 1.3, 1.8)]
            phases = task.phases
            options = {
                "moving_metres": (35, 55, 120),
                "halted_metres": (70, 300),
                "per_minute": (0.2, 1.2),
                "inside": (0,),
                "spill": (0,) * (len(trials.city.lights) > 1),
            }
    return _search(trials, cases, phases, starts, options), phases


def _search(
    trials: Trials,
    cases: Sequence[Case],
    phases: str,
    starts: Sequence[Any],
    options: Mapping[str, Sequence[Any]],
) -> Any:
    """Choose the best start, then the best value of each option in turn. Ties go to the first."""

    def best_of(methods: Sequence[Any]) -> Any:
        for some in (cases[:1], cases):
            played = trials.play(methods, some, phases)
            delays = [np.mean([x.outcome.metrics["delay"] for x in row]) for row in played]
            best = methods[int(np.argmin(delays))]
            methods = [x for x, y in zip(methods, delays, strict=True) if y <= _CLOSE * min(delays)]
            if len(methods) == 1:
                break
        return best

    best = best_of(starts)
    for key, values in options.items():
        best = best_of([best, *(best._replace(**{key: value}) for value in values)])
    return best


def _flows(trials: Trials, case: Case) -> dict[str, list[float]] | None:
    """Vehicles a second on each link, under the own program."""
    (((_, count),),) = trials.play([None], [case], counted=True)
    seconds = trials.city.seconds
    return count and {name: [x / seconds for x in links] for name, links in count.flows.items()}
