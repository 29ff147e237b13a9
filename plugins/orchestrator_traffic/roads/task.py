"""What the tasks of the scenes without lights share."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from orchestrator import Baseline, Case, Episode, Outcome, UserError, Wrappers
from orchestrator_traffic.roads.problem import Problem, Timing
from orchestrator_traffic.simulation.roads import TOTALS, RoadScene, Rules
from orchestrator_traffic.task import TrafficTask

if TYPE_CHECKING:
    from orchestrator_traffic.roads.env import RoadEnv

Steps = Annotated[int, Field(ge=1, le=100_000)]
WarmUp = Annotated[int, Field(ge=0, le=100_000)]
MAX_STEPS = 100_000


@dataclass
class RoadTask(TrafficTask):
    """Steps are Flow's: 0.1 s on the tracks, 1 s on the merge and 0.5 s in the bottleneck."""

    steps: Steps = 1500
    """The length of an episode, in steps."""
    warm_up: WarmUp = 0
    """Steps before the episode, in which humans drive every vehicle."""
    hold: Steps = 1
    """Steps for which an action holds. They count as one environment step."""
    reward: Literal["flow", "shaped"] = "flow"
    """Flow's reward, or one that is easier to learn from. The metrics stay the same."""
    stagger: bool = False
    """Cut the first training episodes short, so that a rollout holds every part of an episode."""

    substeps: ClassVar[int] = 1
    """The simulator's steps in one of Flow's."""
    last_seconds: ClassVar[float] = 0.0
    """The end of an episode, over which some metrics are taken."""
    _is_all_human = False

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

        engine = self.checked_simulator().roads(self.road_scene(), copies)
        problem, timing = self._problem(copies), self.timing()
        return RoadEnv(problem, engine, timing, self._is_all_human, self.recordings)

    def road_scene(self) -> RoadScene:
        rules, is_recorded = self.rules(), self.recordings is not None
        warm_up_seconds = self.warm_up * self.substeps * rules.step
        seconds = self.seconds + warm_up_seconds
        return RoadScene(self.scene, rules, *self._shape(), seconds, warm_up_seconds, is_recorded)

    def timing(self) -> Timing:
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
        """The length of an episode, without its warm-up."""
        return self.timing().actions * self.action_seconds

    def score(self, episode: Episode) -> Outcome:
        """After a collision or a failure, the rest of the episode counts as a standstill."""
        totals, timing = episode.info, self.timing()
        # A wrapper may have ended the episode before its last stretch.
        stretch = totals.get("last", [0.0] * len(TOTALS))
        seconds = timing.last_stretch * timing.step_seconds
        last = {name: total / seconds for name, total in zip(TOTALS, stretch, strict=True)}
        metrics = self._metrics(episode, last) | {"collisions": totals["collisions"]}
        if self.simulator.can_fail:
            metrics["failed"] = totals["failed"]
        if self.simulator.has_emissions and (kilometres := totals["metres"] / 1000):
            metrics |= {"fuel": totals["fuel_g"] / kilometres, "co2": totals["co2_g"] / kilometres}
        return Outcome(metrics)

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Baseline]:
        return {"all_human": self.all_human(cases)}

    def all_human(self, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator.toolkit.envs import outcomes_of_rule

        task = copy.copy(self)
        task._is_all_human = True
        # The other wrappers are meant for a policy, and would only hinder a baseline.
        task.wrappers = Wrappers(max_episode_steps=self.wrappers.max_episode_steps)
        idle, _ = task._problem(1).action_bounds
        return outcomes_of_rule(task, lambda batch: [idle] * len(batch), cases)

    def play_before(self, case: Case) -> str:
        self.all_human([case])
        return "all human"

    def rules(self) -> Rules:
        raise NotImplementedError

    def _shape(self) -> tuple[int, int]:
        """The lanes, and the places in each."""
        raise NotImplementedError

    def _problem(self, copies: int) -> Problem:
        raise NotImplementedError

    def _metrics(self, episode: Episode, last: Mapping[str, float]) -> dict[str, float]:
        """`last` holds the totals of the episode's last stretch, for each of its seconds."""
        raise NotImplementedError
