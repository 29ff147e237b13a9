"""The tasks on closed tracks: `env=ring` and `env=figure_eight`. See docs/traffic.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from orchestrator import Baseline, Case, Episode, Split, UserError
from orchestrator_traffic.driver import LENGTH, SUMO_DRIVER, Driver
from orchestrator_traffic.roads.task import RoadTask, Steps, WarmUp

if TYPE_CHECKING:
    from orchestrator_traffic.roads.networks import Network
    from orchestrator_traffic.roads.problem import Problem
    from orchestrator_traffic.roads.road import Lap, Road, Rules, Traffic
    from orchestrator_traffic.roads.sumo_scenes import Scene, Stage

Metres = Annotated[int, Field(ge=30, le=20_000)]
_GOLDEN = (5**0.5 - 1) / 2


@dataclass
class TrackTask(RoadTask):
    noise: Annotated[float, Field(ge=0, le=5)] = 0.2
    """Times the root of the step, it is the deviation of a human's acceleration in m/s^2."""
    safe_speed: bool = True
    """Whether automated vehicles are held to a safe speed, and give way."""

    guard: ClassVar[Driver]
    has_crossing: ClassVar[bool]

    def rules(self) -> Rules:
        from orchestrator_traffic.roads.road import Rules

        return Rules(0.1, Driver(), self.guard, self.safe_speed, float(self.noise))

    def _traffic(self, copies: int) -> Traffic:
        from orchestrator_traffic.roads.road import Traffic

        return Traffic.empty(copies, 1, self._count())

    def _native(self, traffic: Traffic, filmed_from: float | None) -> Road:
        from orchestrator_traffic.roads.native_track import NativeTrack

        return NativeTrack(traffic, self.rules(), filmed_from, self.has_crossing)

    def _on_sumo(self, filmed_from: float | None) -> tuple[Scene, Callable[[Any], Stage]]:
        from orchestrator_traffic.roads import networks
        from orchestrator_traffic.roads.sumo_scenes import TrackScene

        def stage(lap: Lap) -> Stage:
            network: Network = (
                networks.figure_eight() if self.has_crossing else networks.ring(lap.length)
            )
            return networks.track_stage(network, self.rules(), lap, self.seconds_with_warm_up)

        return TrackScene(self.rules(), filmed_from), stage

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        return {"mean_speed": episode.info["metres"] / self._count() / self.seconds}

    def _count(self) -> int:
        raise NotImplementedError


@dataclass
class RingTask(TrackTask):
    """One automated vehicle calms the stop-and-go waves of a single-lane ring."""

    steps: Steps = 3000
    """Of 0.1 s, in an episode."""
    warm_up: WarmUp = 750
    """Steps before the episode, in which humans drive every vehicle."""
    vehicles: Annotated[int, Field(ge=2, le=1000)] = 22
    """One of them is automated."""
    lengths: tuple[Metres, Metres] = (220, 270)
    """The shortest and the longest ring. Each episode has a whole number of metres."""
    max_acceleration: Annotated[float, Field(gt=0, le=9)] = 1.0
    """Of the automated vehicle, either way, in m/s^2."""
    action_power: Annotated[float, Field(ge=1, le=9)] = 1.0
    """The action, as a share of its bound, is raised to this power: finer control near zero."""

    guard = SUMO_DRIVER._replace(headway=0.3, standstill_gap=1.0)
    has_crossing = False
    last_seconds = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        (shortest, longest), room = self.lengths, LENGTH + Driver().standstill_gap
        if shortest > longest:
            raise UserError(
                f"env.lengths=[{shortest},{longest}]: the shortest comes first. "
                f"Use env.lengths=[{longest},{shortest}]."
            )
        if self.vehicles * room >= shortest:
            raise UserError(
                f"env.vehicles={self.vehicles} do not fit a ring of {shortest} m: each takes "
                f"{room:g} m at a standstill, and they need room to move. Use at most "
                f"{int((shortest - 1) // room)}, or env.lengths above {self.vehicles * room:g} m."
            )

    def cases(self, split: Split, count: int) -> dict[str, list[Case]]:
        """The lengths of any first few cases are spread evenly."""
        shortest, choices = self.lengths[0], self.lengths[1] - self.lengths[0] + 1
        return {
            name: [
                {**case, "length": shortest + int((0.5 + index * _GOLDEN) % 1 * choices)}
                for index, case in enumerate(cases)
            ]
            for name, cases in super().cases(split, count).items()
        }

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        from orchestrator_traffic.roads.follower_stopper import tuned_outcomes

        rivals = super().baselines(set_name, cases)
        return {**rivals, "follower_stopper": tuned_outcomes(self, cases)}

    def _count(self) -> int:
        return self.vehicles

    def _problem(self, copies: int) -> Problem:
        from orchestrator_traffic.roads.tracks import Ring

        is_shaped = self.reward == "shaped"
        return Ring(
            copies, self.vehicles, self.lengths, self.max_acceleration, self.action_power, is_shaped
        )

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        from orchestrator_traffic.roads.tracks import uniform_speed

        speed, settled = (
            super()._metrics(episode, last)["mean_speed"],
            last["metres"] / self.vehicles,
        )
        length = episode.case["length"]
        uniform = uniform_speed(length, self.vehicles)
        return {
            "mean_speed": speed,
            "settled_speed": settled,
            "uniform_speed": uniform,
            "collisions": episode.info["collisions"],
            "length": length,
        }


@dataclass
class FigureEightTask(TrackTask):
    """Automated vehicles keep a single-lane figure eight from queueing at its crossing."""

    automated: Annotated[int, Field(ge=1, le=14)] = 14
    """Of the 14 vehicles. Flow's benchmarks have 1, 7 and 14."""

    guard = SUMO_DRIVER
    has_crossing = True

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        """An automated vehicle is brisker than a human. `full_throttle` shows what that gains."""
        most = self._problem(1).action_space.high
        rivals = super().baselines(set_name, cases)
        return {**rivals, "full_throttle": lambda batch: [most] * len(batch)}

    def _count(self) -> int:
        from orchestrator_traffic.roads.tracks import FigureEight

        return FigureEight.VEHICLES

    def _problem(self, copies: int) -> Problem:
        from orchestrator_traffic.roads.tracks import FigureEight

        return FigureEight(self.automated, self.reward == "shaped")
