"""The tasks on open roads: `env=merge` and `env=bottleneck`. See docs/traffic.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from pydantic import Field

from orchestrator import Episode
from orchestrator_traffic.roads.highways import Bottleneck, Merge, Meter
from orchestrator_traffic.roads.merge_zones import MergeZones
from orchestrator_traffic.roads.problem import Problem
from orchestrator_traffic.roads.task import RoadTask, Steps, WarmUp
from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation.driver import SUMO_DRIVER
from orchestrator_traffic.simulation.roads import Rules

Inflow = Annotated[float, Field(ge=0, le=10_000)]


@dataclass
class HighwayTask(RoadTask):
    automated_percent: Annotated[float, Field(ge=0, le=100)] = 10.0
    """The percentage of the main road's vehicles that are automated."""

    speed_limit: ClassVar[float]

    def rules(self) -> Rules:
        return Rules(0.5, SUMO_DRIVER, SUMO_DRIVER, True)

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        totals = episode.info
        # If the episode ended early, count its mean traffic as standing still for the rest of it.
        stretch = self.seconds / (episode.length * self.action_seconds)
        spent = (totals["road_seconds"] + totals["entry_seconds"]) * stretch
        metrics = {
            "mean_speed": totals["metres"] / max(totals["road_seconds"] * stretch, 1e-9),
            "throughput": totals["arrived"] / self.seconds * 3600,
            "delay": (spent - totals["metres"] / self.speed_limit) / max(totals["due"], 1),
        }
        if totals["collisions"] or totals["failed"]:
            # The delay is at least that of all vehicles still to come waiting until the end.
            left = self.seconds - (episode.length - 1) * self.action_seconds
            metrics["delay"] = max(metrics["delay"], left**2 / (2 * self.seconds))
        elif totals["arrived"]:
            metrics["travel_time"] = totals["trip_seconds"] / totals["arrived"]
        return metrics


@dataclass
class MergeTask(HighwayTask):
    """Automated vehicles on a busy highway keep it moving where a ramp joins it."""

    steps: Steps = 750
    """The length of an episode, in steps of 1 s."""
    highway_inflow: Inflow = 2000.0
    """Vehicles an hour."""
    ramp_inflow: Inflow = 100.0
    """Vehicles an hour, all human."""
    slots: Annotated[int, Field(ge=1, le=100)] | None = None
    """How many automated vehicles are steered at once. By default half the percentage, rounded up:
    Flow's 5, 13 and 17 for 10, 25 and 33 %."""
    safe_speed: bool = True
    """Whether automated vehicles are held to the speed that a human would take."""
    zones: Annotated[int, Field(ge=1, le=12)] | None = field(default=None, kw_only=True)
    """Steer one vehicle in each of this many stretches before the ramp, in place of Flow's slots.
    It holds unless `slots` is set or `safe_speed` is off."""

    scene = "merge"
    shaping_keys = ("zones",)
    substeps = 2
    speed_limit = at.SPEED_LIMIT

    def rules(self) -> Rules:
        return super().rules()._replace(is_guarded=self.safe_speed)

    def _shape(self) -> tuple[int, int]:
        return 2, at.MERGE_PLACES

    def _problem(self, copies: int) -> Problem:
        settings = (
            self.automated_percent / 100,
            (self.highway_inflow, self.ramp_inflow),
            self.road_scene().seconds,
            self.action_seconds,
            self.reward == "shaped",
        )
        if self.zones and self.safe_speed and not self.slots:
            return MergeZones(self.zones, copies, *settings)
        return Merge(self.slots or max(1, int(-(-self.automated_percent // 2))), *settings)

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        merged = episode.info["merged"] / self.seconds * 3600
        return {**super()._metrics(episode, last), "ramp_throughput": merged}


@dataclass
class BottleneckTask(HighwayTask):
    """Speed limits for automated vehicles meter the traffic where four lanes become one."""

    warm_up: WarmUp = 40
    """Steps of 0.5 s before the episode, in which humans drive every vehicle."""
    inflow: Inflow = 2500.0
    """Vehicles an hour."""

    meter: bool = False
    """One speed limit before the last merge, and 6 values to observe, in place of 20 and 141."""

    scene = "bottleneck"
    speed_limit = at.BOTTLENECK_SPEED_LIMIT
    last_seconds = 500.0

    def _shape(self) -> tuple[int, int]:
        return len(at.BOTTLENECK_LANES), at.BOTTLENECK_PLACES

    def _problem(self, copies: int) -> Problem:
        return (Meter if self.meter else Bottleneck)(
            self.automated_percent / 100,
            self.inflow,
            self.road_scene().seconds,
            self.action_seconds,
            self.reward == "shaped",
        )

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        return {"outflow": last["arrived"] * 3600, **super()._metrics(episode, last)}
