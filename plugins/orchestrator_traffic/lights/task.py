"""The tasks `env=grid` and `env=grid_cav`, and what they share with `env=sumo_network`."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field

from orchestrator import Case, Episode, MultiAgentTask, Outcome, Scenes, UserError
from orchestrator_traffic.simulator import NativeSimulator
from orchestrator_traffic.task import TrafficTask

if TYPE_CHECKING:
    from orchestrator_traffic.lights.controllers import Controller

MAX_SECONDS = 10_000
"""Of an episode. The baselines take a step a second, and scoring cuts an episode at 10,000."""
MAX_VEHICLES = 20_000_000
"""In all copies of a grid's episode together, at about 50 bytes each."""


@dataclass
class LightsTask(TrafficTask, MultiAgentTask):
    """A case is a seed, which fixes the traffic."""

    decision_seconds: Annotated[int, Field(ge=1, le=60)] = 1
    """How long a step lasts. The baselines decide every second, whatever this is."""
    yellow_seconds: Annotated[int, Field(ge=3, le=30)] = 3
    """The yellow of a change. A user's own program keeps a longer one."""
    min_green_seconds: Annotated[int, Field(ge=1, le=600)] = 3
    """A light holds a green at least this long, whatever its controller wants."""
    max_green_seconds: Annotated[int, Field(ge=1, le=MAX_SECONDS)] = 120
    """A light ends a green after this long, whatever its controller wants."""
    tuning_cases: Annotated[int, Field(ge=1, le=1000)] = 16
    """The training cases on which the baselines are tuned."""
    conventional: bool = field(default=False, init=False, repr=False)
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
        """The same traffic, for the baselines."""
        task = copy.copy(self)
        task.conventional, task.decision_seconds = True, 1
        steps = self.wrappers.max_episode_steps
        task.wrappers = replace(
            self.wrappers, max_episode_steps=steps and steps * self.decision_seconds
        )
        return task

    def play(self, controller: Controller, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator.toolkit.envs import outcomes_of_rule
        from orchestrator_traffic.lights.controllers import actions_of

        rule = functools.partial(actions_of, controller)
        return outcomes_of_rule(self.as_conventional(), rule, cases)


@dataclass
class GridTask(LightsTask):
    """Flow's grid of lights, with one agent for each. See docs/lights.md."""

    size: Annotated[int, Field(ge=1, le=10)] = 3
    """Lights along each side. Flow's benchmarks have 3 and 5."""
    inflow: Annotated[float, Field(ge=0, le=3600)] = 300.0
    """Vehicles an hour at each entry."""
    seconds: Annotated[int, Field(ge=1, le=MAX_SECONDS)] = 400
    """The length of an episode, which starts on empty roads."""
    fuel_weight: Annotated[float, Field(ge=0, le=1000)] = 0.0
    """The seconds of delay that a gram of fuel is worth in the reward."""
    neighbour_weight: Annotated[float, Field(ge=0, le=1)] = 0.0
    """How much a light answers for each neighbour's approaches, where its own count 1."""
    rivals: ClassVar[tuple[str, ...]] = ("fixed_time", "actuated", "max_pressure")

    def fleet(self) -> tuple[int, float]:
        """The slots for connected vehicles, and their share of all vehicles."""
        return 0, 0.0

    def make_scenes(self, copies: int) -> Scenes:
        sumo, seconds = self.sumo(), self.episode_seconds(self.seconds)
        if (vehicles := copies * 4 * self.size * self.inflow * seconds / 3600) > MAX_VEHICLES:
            raise UserError(
                f"{copies:,} copies of this grid would hold {vehicles:,.0f} vehicles, and the "
                f"limit is {MAX_VEHICLES:,}. Lower env.num_envs, env.seconds or env.inflow."
            )
        from orchestrator_traffic.lights.grid import GridScenes
        from orchestrator_traffic.lights.layout import lay_out
        from orchestrator_traffic.lights.native import NativeGrid

        streets, taped = lay_out(self.size), self.tape is not None
        if sumo is None:
            return GridScenes(self, copies, streets, NativeGrid(copies, streets, taped))
        from orchestrator_traffic.lights.grid_sumo import SumoGrid

        return GridScenes(
            self, copies, streets, SumoGrid(copies, streets, taped, sumo.timeout_seconds)
        )

    def controller(self, name: str) -> Controller:
        """A baseline, tuned on `native`."""
        limits = (self.yellow_seconds, self.min_green_seconds, self.max_green_seconds)
        seconds = self.episode_seconds(self.seconds)
        return _tuned(name, self.size, self.inflow, seconds, limits, self.tuning_cases)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        return {name: self.play(self.controller(name), cases) for name in self.rivals}

    def play_before(self, case: Case) -> str:
        self.play(self.controller("fixed_time"), [case])
        return "fixed_time"


@dataclass
class GridCavTask(GridTask):
    """The grid, in which connected vehicles learn beside the lights, after CoTV."""

    connected_share: Annotated[float, Field(ge=0, le=1)] = 0.3
    """The chance that a vehicle is connected."""
    slots: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The most vehicles that are agents at once. By default enough for flowing traffic."""
    fuel_weight: Annotated[float, Field(ge=0, le=1000)] = 0.3
    """The seconds of delay that a gram of fuel is worth in the reward."""

    def score(self, episode: Episode) -> Outcome:
        outcome = super().score(episode)
        grams = float(episode.info["fuel_estimate_g"]) / max(float(episode.info["vehicles"]), 1)
        cost = outcome.metrics["delay"] + self.fuel_weight * grams
        return replace(outcome, metrics={**outcome.metrics, "cost": cost})

    def fleet(self) -> tuple[int, float]:
        if self.conventional:
            return super().fleet()
        trip_seconds = 15 * self.size + 5
        expected = self.connected_share * 4 * self.size * self.inflow / 3600 * trip_seconds
        return self.slots or math.ceil(expected + 3 * math.sqrt(expected) + 1), self.connected_share


@functools.lru_cache(maxsize=32)
def _tuned(
    name: str, size: int, inflow: float, seconds: int, limits: tuple[int, int, int], cases: int
) -> Controller:
    from orchestrator_traffic.lights import controllers as rivals

    task = GridTask(size=size, inflow=inflow, seconds=seconds, tuning_cases=cases)
    task.yellow_seconds, task.min_green_seconds, task.max_green_seconds = limits
    task.simulator, task.conventional = NativeSimulator(), True
    if name == "fixed_time":
        return rivals.tune_grid_plan(task, size, task.yellow_seconds + task.min_green_seconds)
    greens = [task.min_green_seconds + extra for extra in (0, 2, 4, 7, 12)]
    if name == "actuated":
        gaps, calls = (1, 2, 3, 4, 5, 7), (5, 7.5, 10)
        return rivals.least_delay(task, rivals.combinations(rivals.Actuated, greens, gaps, calls))
    return rivals.least_delay(task, rivals.combinations(rivals.MaxPressure, greens, (False, True)))
