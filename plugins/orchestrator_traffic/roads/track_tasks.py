"""The tasks on closed tracks: `env=ring` and `env=figure_eight`. See docs/traffic.md."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar

from pydantic import Field

from orchestrator import Baseline, Case, Episode, Outcome, Split, UserError, Wrappers
from orchestrator_traffic.native.simulator import NativeSimulator
from orchestrator_traffic.roads import follower_stopper
from orchestrator_traffic.roads.problem import Problem
from orchestrator_traffic.roads.task import RoadTask, Steps, WarmUp
from orchestrator_traffic.roads.tracks import FigureEight, Ring, uniform_speed
from orchestrator_traffic.simulation.driver import LENGTH, SUMO_DRIVER, Driver
from orchestrator_traffic.simulation.roads import Rules

Metres = Annotated[int, Field(ge=30, le=20_000)]
_GOLDEN = (5**0.5 - 1) / 2


@dataclass
class TrackTask(RoadTask):
    noise: Annotated[float, Field(ge=0, le=5)] = 0.2
    """A human's acceleration has a deviation of this times the root of the step, in m/s^2."""
    safe_speed: bool = True
    """Whether automated vehicles are held to a safe speed, and give way."""

    guard: ClassVar[Driver]

    def rules(self) -> Rules:
        return Rules(0.1, Driver(), self.guard, self.safe_speed, float(self.noise))

    def _shape(self) -> tuple[int, int]:
        return 1, self._count()

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        return {"mean_speed": episode.info["metres"] / self._count() / self.seconds}

    def _count(self) -> int:
        raise NotImplementedError


@dataclass
class RingTask(TrackTask):
    """One automated vehicle calms the stop-and-go waves of a single-lane ring."""

    steps: Steps = 3000
    """The length of an episode, in steps of 0.1 s."""
    warm_up: WarmUp = 750
    """Steps before the episode, in which humans drive every vehicle."""
    vehicles: Annotated[int, Field(ge=2, le=1000)] = 22
    """The vehicles on the ring. One of them is automated."""
    lengths: tuple[Metres, Metres] = (220, 270)
    """The shortest and the longest ring. Each episode has a whole number of metres."""
    max_acceleration: Annotated[float, Field(gt=0, le=9)] = 1.0
    """The automated vehicle's limit on acceleration and braking, in m/s^2."""
    action_power: Annotated[float, Field(ge=1, le=9)] = 1.0
    """The action, as a share of its bound, is raised to this power: finer control near zero."""

    guard = SUMO_DRIVER._replace(headway=0.3, standstill_gap=1.0)
    scene = "ring"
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
        return {
            **super().baselines(set_name, cases),
            "follower_stopper": self._follower_stopper(cases),
        }

    def _follower_stopper(self, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator.toolkit.envs import outcomes_of_rule

        settings = {key.name: getattr(self, key.name) for key in fields(self) if key.init}
        task = _FollowerStopperTask(**settings)
        task.simulator, task.wrappers = self.simulator, Wrappers()
        task.steps, task.hold = self.timing().actions * self.hold, 1
        rule = _tuned(
            task.vehicles, task.lengths, task.steps, task.warm_up, task.noise, task.safe_speed
        )
        return outcomes_of_rule(task, rule, cases)

    def _count(self) -> int:
        return self.vehicles

    def _problem(self, copies: int) -> Problem:
        is_shaped = self.reward == "shaped"
        return Ring(
            copies, self.vehicles, self.lengths, self.max_acceleration, self.action_power, is_shaped
        )

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        return {
            **super()._metrics(episode, last),
            "settled_speed": last["metres"] / self.vehicles,
            "uniform_speed": uniform_speed(episode.case["length"], self.vehicles),
            "collisions": episode.info["collisions"],
            "length": episode.case["length"],
        }


@dataclass
class _FollowerStopperTask(RingTask):
    def _problem(self, copies: int) -> Problem:
        return follower_stopper.InformedRing(
            copies, self.vehicles, self.lengths, self.reward == "shaped"
        )


@functools.cache
def _tuned(
    vehicles: int, lengths: tuple[int, int], steps: int, warm_up: int, noise: float, is_safe: bool
) -> Callable[[Any], Any]:
    """FollowerStopper for these rings, tuned on `native`."""
    task = _FollowerStopperTask(vehicles=vehicles, lengths=lengths, steps=steps, warm_up=warm_up)
    task.simulator, task.noise, task.safe_speed = NativeSimulator(), noise, is_safe
    return follower_stopper.tuned_rule(task.make_env, lengths, steps)


@dataclass
class FigureEightTask(TrackTask):
    """Automated vehicles keep a single-lane figure eight from queueing at its crossing."""

    automated: Annotated[int, Field(ge=1, le=14)] = 14
    """How many of the 14 vehicles are automated. Flow's benchmarks have 1, 7 and 14."""

    guard = SUMO_DRIVER
    scene = "figure_eight"

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        """An automated vehicle is brisker than a human. `full_throttle` shows what that gains."""
        _, most = self._problem(1).action_bounds
        return {**super().baselines(set_name, cases), "full_throttle": lambda x: [most] * len(x)}

    def _count(self) -> int:
        return FigureEight.VEHICLES

    def _problem(self, copies: int) -> Problem:
        return FigureEight(self.automated, self.reward == "shaped")
