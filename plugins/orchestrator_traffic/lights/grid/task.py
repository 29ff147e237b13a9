"""The tasks `env=grid` and `env=grid_cav`."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from orchestrator import Case, Episode, Outcome, Scenes, UserError
from orchestrator_traffic.lights.control.controllers import Actuated, Controller, MaxPressure
from orchestrator_traffic.lights.control.tuning import combinations, tune_grid_plan
from orchestrator_traffic.lights.task import MAX_SECONDS, LightsTask
from orchestrator_traffic.native.simulator import NativeSimulator
from orchestrator_traffic.simulation.grid_layout import lay_out

_BASELINES = ("fixed_time", "actuated", "max_pressure")
MAX_VEHICLES = 20_000_000
"""The most vehicles in one episode of all copies together. Each takes about 50 bytes."""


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

    scene = "grid"

    def fleet(self) -> tuple[int, float]:
        """The slots for connected vehicles, and their share of all vehicles."""
        return 0, 0.0

    def make_scenes(self, copies: int) -> Scenes:
        from orchestrator_traffic.lights.grid.scenes import GridScenes, GridSettings

        simulator, seconds = self.checked_simulator(), self.episode_seconds(self.seconds)
        if (vehicles := copies * 4 * self.size * self.inflow * seconds / 3600) > MAX_VEHICLES:
            raise UserError(
                f"{copies:,} copies of this grid would hold {vehicles:,.0f} vehicles, and the "
                f"limit is {MAX_VEHICLES:,}. Lower env.num_envs, env.seconds or env.inflow."
            )
        streets = lay_out(self.size)
        engine = simulator.grid(streets, copies, self.recordings is not None)
        settings = GridSettings(
            seconds, self.inflow, *self.fleet(), self.fuel_weight, self.neighbour_weight
        )
        return GridScenes(self, copies, streets, engine, settings)

    def controller(self, name: str) -> Controller:
        """A baseline, tuned on `native`."""
        limits = (self.yellow_seconds, self.min_green_seconds, self.max_green_seconds)
        seconds = self.episode_seconds(self.seconds)
        return _tuned(name, self.size, self.inflow, seconds, limits, self.tuning_cases)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        return {name: self.play(self.controller(name), cases) for name in _BASELINES}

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
        if self.is_conventional:
            return super().fleet()
        trip_seconds = 15 * self.size + 5
        expected = self.connected_share * 4 * self.size * self.inflow / 3600 * trip_seconds
        return self.slots or math.ceil(expected + 3 * math.sqrt(expected) + 1), self.connected_share


@functools.lru_cache(maxsize=32)
def _tuned(
    name: str, size: int, inflow: float, seconds: int, limits: tuple[int, int, int], cases: int
) -> Controller:
    task = GridTask(size=size, inflow=inflow, seconds=seconds, tuning_cases=cases)
    task.yellow_seconds, task.min_green_seconds, task.max_green_seconds = limits
    task.simulator = NativeSimulator()
    if name == "fixed_time":
        return tune_grid_plan(task.least_delay, size, task.yellow_seconds + task.min_green_seconds)
    greens = [task.min_green_seconds + extra for extra in (0, 2, 4, 7, 12)]
    if name == "actuated":
        gaps, calls = (1, 2, 3, 4, 5, 7), (5, 7.5, 10)
        return task.least_delay(combinations(Actuated, greens, gaps, calls))
    return task.least_delay(combinations(MaxPressure, greens, (False, True)))
