"""What the tasks of the scenes without lights share."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from orchestrator import Baseline, Case, Episode, Outcome, UserError, Wrappers
from orchestrator_traffic.task import TrafficTask

if TYPE_CHECKING:
    from orchestrator_traffic.roads.env import RoadEnv, Timing
    from orchestrator_traffic.roads.problem import Problem
    from orchestrator_traffic.roads.road import Road, Rules, Traffic
    from orchestrator_traffic.roads.sumo_scenes import Scene, Stage

Steps = Annotated[int, Field(ge=1, le=100_000)]
WarmUp = Annotated[int, Field(ge=0, le=100_000)]
MAX_STEPS = 100_000


@dataclass
class RoadTask(TrafficTask):
    """Steps are Flow's: 0.1 s on the tracks, 1 s on the merge and 0.5 s in the bottleneck."""

    steps: Steps = 1500
    """Of an episode."""
    warm_up: WarmUp = 0
    """Steps before the episode, in which humans drive every vehicle."""
    hold: Steps = 1
    """Steps for which an action holds. They count as one environment step."""
    reward: Literal["flow", "shaped"] = "flow"
    """Flow's reward, or one that is easier to learn from. The metrics stay the same."""
    stagger: bool = False
    """Cut the first training episodes short, so that a rollout holds every part of an episode."""
    is_all_human: bool = field(default=False, init=False, repr=False)

    substeps: ClassVar[int] = 1
    """Of the simulator, in one step."""
    last_seconds: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        if self.steps % self.hold:
            near = min(
                (hold for hold in range(1, self.steps + 1) if self.steps % hold == 0),
                key=lambda hold: abs(hold - self.hold),
            )
            raise UserError(
                f"env.hold={self.hold} does not divide env.steps={self.steps}. Use env.hold={near}."
            )
        if (self.wrappers.max_episode_steps or 0) * self.hold > MAX_STEPS:
            raise UserError(
                f"An episode of {self.wrappers.max_episode_steps:,} actions, each held for "
                f"{self.hold} steps, is over the limit of {MAX_STEPS:,} steps. Shorten it."
            )

    def make_env(self, copies: int) -> RoadEnv:
        from orchestrator_traffic.roads.env import RoadEnv

        sumo, timing, traffic = self.sumo(), self.timing(), self._traffic(copies)
        filmed_from = None if self.tape is None else timing.warm_up * timing.step_seconds
        if sumo:
            from orchestrator_traffic.roads.sumo_road import SumoRoad

            scene, stage = self._on_sumo(filmed_from)
            road: Road = SumoRoad(traffic, scene, stage, sumo.timeout_seconds)
        else:
            road = self._native(traffic, filmed_from)
        return RoadEnv(self._problem(copies), road, timing, self.is_all_human, self.tape)

    def timing(self) -> Timing:
        from orchestrator_traffic.roads.env import Timing

        step, per_action = self.rules().step, self.hold * self.substeps
        actions = self.wrappers.max_episode_steps or self.steps // self.hold
        last = min(actions, max(1, round(self.last_seconds / step / per_action))) * per_action
        return Timing(
            step, self.warm_up * self.substeps, per_action, self.hold, actions, last, self.stagger
        )

    @property
    def action_seconds(self) -> float:
        return self.hold * self.substeps * self.rules().step

    @property
    def seconds(self) -> float:
        """Of an episode, without its warm-up."""
        return self.timing().actions * self.action_seconds

    @property
    def seconds_with_warm_up(self) -> float:
        return self.seconds + self.warm_up * self.substeps * self.rules().step

    def score(self, episode: Episode) -> Outcome:
        """After a collision or a failure, the rest of the episode counts as a standstill."""
        from orchestrator_traffic.roads.road import TOTALS

        totals, timing = episode.info, self.timing()
        # A wrapper may have ended the episode before its last stretch.
        stretch = totals.get("last", [0.0] * len(TOTALS))
        seconds = timing.last_stretch * timing.step_seconds
        last = {name: total / seconds for name, total in zip(TOTALS, stretch, strict=True)}
        metrics = self._metrics(episode, last) | {"collisions": totals["collisions"]}
        if self.sumo():
            metrics["failed"] = totals["failed"]
            if kilometres := totals["metres"] / 1000:
                metrics |= {
                    "fuel": totals["fuel_g"] / kilometres,
                    "co2": totals["co2_g"] / kilometres,
                }
        return Outcome(metrics)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        return {"all_human": self.all_human(cases)}

    def all_human(self, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator.toolkit.envs import outcomes_of_rule

        task = self.unwrapped()
        task.is_all_human = True
        idle = task._problem(1).action_space.low
        return outcomes_of_rule(task, lambda batch: [idle] * len(batch), cases)

    def play_before(self, case: Case) -> str:
        self.all_human([case])
        return "all human"

    def unwrapped(self) -> Self:
        """A copy for baselines, which wrappers that are meant for a policy would only hinder."""
        task = copy.copy(self)
        task.wrappers = Wrappers(max_episode_steps=self.wrappers.max_episode_steps)
        return task

    def rules(self) -> Rules:
        raise NotImplementedError

    def _traffic(self, copies: int) -> Traffic:
        raise NotImplementedError

    def _problem(self, copies: int) -> Problem:
        raise NotImplementedError

    def _native(self, traffic: Traffic, filmed_from: float | None) -> Road:
        raise NotImplementedError

    def _on_sumo(self, filmed_from: float | None) -> tuple[Scene, Callable[[Any], Stage]]:
        """The scene for the workers, and what turns an episode's plan into SUMO's files."""
        raise NotImplementedError

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        """`last` holds the totals of the episode's last stretch, for each of its seconds."""
        raise NotImplementedError
