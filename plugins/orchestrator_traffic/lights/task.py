"""What the tasks with lights share."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import Field

from orchestrator import Case, Episode, MultiAgentTask, Outcome, UserError
from orchestrator_traffic.lights.control.controllers import Controller, actions_of
from orchestrator_traffic.lights.control.tuning import Kind, mean_delays
from orchestrator_traffic.task import TrafficTask

MAX_SECONDS = 10_000
"""The longest episode. The baselines take a step a second, and scoring stops at 10,000 steps."""


@dataclass
class LightsTask(TrafficTask, MultiAgentTask):
    """A case is a seed, which fixes the traffic."""

    decision_seconds: Annotated[int, Field(ge=1, le=60)] = 1
    """How long a step lasts. Actuated control and the grid's baselines decide every second."""
    yellow_seconds: Annotated[int, Field(ge=3, le=30)] = 3
    """The yellow of a change. A user's own program keeps a longer one."""
    min_green_seconds: Annotated[int, Field(ge=1, le=600)] = 3
    """A light holds a green at least this long, whatever its controller wants."""
    max_green_seconds: Annotated[int, Field(ge=1, le=MAX_SECONDS)] = 120
    """A light ends a green after this long, whatever its controller wants."""
    tuning_cases: Annotated[int, Field(ge=1, le=1000)] = 16
    """The training cases on which the baselines are tuned."""

    is_conventional = False
    """Whether lights show a conventional controller's `readings`, and all drivers are human."""

    def __post_init__(self) -> None:
        if self.max_green_seconds < self.min_green_seconds:
            raise UserError(
                f"env.max_green_seconds={self.max_green_seconds} is below env.min_green_seconds="
                f"{self.min_green_seconds}. Raise the one or lower the other."
            )

    def episode_seconds(self, own: int) -> int:
        steps = self.wrappers.max_episode_steps
        return steps * self.decision_seconds if steps else own

    def score(self, episode: Episode) -> Outcome:
        totals = {name: float(value) for name, value in episode.info.items()}
        if totals["failed"]:
            # The most that a vehicle could lose, so that a failure never improves a mean.
            return Outcome({"delay": totals["seconds"], "failed": 1.0})
        kilometres = totals["metres"] / 1000
        ratios = {
            "delay": (totals["lost_s"], max(totals["vehicles"], 1)),
            "pedestrian_wait": (totals.get("pedestrian_waited_s"), totals.get("pedestrians")),
            "bus_delay": (totals.get("bus_lost_s"), totals.get("buses")),
            "bus_wait": (totals.get("bus_waited_s"), totals.get("buses")),
            "fuel": (totals.get("fuel_g"), kilometres),
            "travel_time": (totals["trips_s"], totals["arrived"]),
            "throughput": (totals["arrived"], totals["seconds"] / 3600),
            "collisions": (totals["collisions"], 1),
            "mean_speed": (totals["metres"], totals["driven_s"]),
            "co2": (totals.get("co2_g"), kilometres),
            "fuel_estimate": (totals.get("fuel_estimate_g"), kilometres),
            "teleports": (totals.get("teleports"), 1),
            "dropped": (totals.get("dropped"), 1),
        }
        metrics = {name: x / per for name, (x, per) in ratios.items() if x is not None and per}
        return Outcome(metrics | {"failed": 0.0}, {"vehicles": totals["vehicles"]})

    def as_conventional(self) -> Self:
        """A copy of this task for the baselines, which decide every second."""
        task = copy.copy(self)
        task.is_conventional, task.decision_seconds = True, 1
        steps = self.wrappers.max_episode_steps
        task.wrappers = replace(
            self.wrappers, max_episode_steps=steps and steps * self.decision_seconds
        )
        return task

    def play(self, controller: Controller, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator.toolkit.envs import outcomes_of_rule

        rule = functools.partial(actions_of, controller)
        return outcomes_of_rule(self.as_conventional(), rule, cases)

    def least_delay(self, candidates: Sequence[Kind]) -> Kind:
        """The controller with the least delay on the tuning cases. Ties go to the first."""
        (cases,) = self.cases("train", self.tuning_cases).values()
        make_scenes, most = self.as_conventional().make_scenes, self.checked_simulator().max_copies
        return candidates[int(mean_delays(make_scenes, most, candidates, cases).argmin())]
