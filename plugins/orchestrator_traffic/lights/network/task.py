"""The task `env=sumo_network`: the lights of a user's own SUMO scenario."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from orchestrator import Case, Evaluation, Outcome, Policy, Scenes, Split, Task, UserError
from orchestrator_traffic.lights.network.city import City
from orchestrator_traffic.lights.network.inputs import Bundle
from orchestrator_traffic.lights.network.settings import NetworkSettings, listed
from orchestrator_traffic.sumo.simulator import SumoSimulator

if TYPE_CHECKING:
    from orchestrator_traffic.lights.network.trials import Trials


@dataclass
class NetworkTask(NetworkSettings):
    """See docs/cities.md. Files that are named here replace those of the config."""

    tuned_on = cast("NetworkTask | None", None)
    """For a task with test routes, the training task. Baselines are tuned on that, so that they see
    the test routes no earlier than the policy does."""

    def make_scenes(self, copies: int) -> Scenes:
        from orchestrator_traffic.lights.network.scenes import NetworkScenes

        with ExitStack() as stack:
            scenes = NetworkScenes(self, stack.enter_context(closing(self._city(copies))))
            stack.pop_all()
        return scenes

    def cases(self, split: Split, count: int) -> dict[str, list[Case]]:
        sets = super().cases(split, count)
        if split == "test" and (self.scale_spread or self.jitter_seconds):
            sets["varied"] = [self.varied(int(case["seed"])) for case in sets["default"]]
        return sets

    def judges(self) -> Mapping[str, Task]:
        if not self.test_routes:
            return {}
        judge = copy.copy(self)
        judge.routes, judge.test_routes = self.test_routes, None
        judge.scale_spread = judge.jitter_seconds = 0.0
        judge.tuned_on = self
        return {"test_routes": judge}

    def keep_files(self, folder: Path) -> None:
        for judge in self.judges().values():  # A fault in its files must not wait for the test.
            assert isinstance(judge, NetworkTask)
            judge.make_scenes(1).close()
        scenario = self.scenario()
        self.config = Bundle(folder).write(scenario.files, scenario.options)
        self.network = self.routes = self.additional = None
        if self.test_routes:
            bundle = Bundle(folder / "test_routes")
            bundle.write({"route-files": listed(self.test_routes)}, {})
            self.test_routes = bundle.copies["route-files"]

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        from orchestrator_traffic.lights.network.baselines import scored

        if not self.compare_with:
            return {}
        with self.trials() as trials, ExitStack() as stack:
            tuning = stack.enter_context(self.tuned_on.trials()) if self.tuned_on else trials
            return scored(tuning, trials, cases)

    @contextmanager
    def trials(self) -> Iterator[Trials]:
        from orchestrator_traffic.lights.network.trials import Trials

        copies = 1 if self.recordings is not None else self.checked_simulator().max_copies
        with closing(self._city(copies or 1)) as city:
            yield Trials(self, city)

    def play(self, controller: Any, cases: Sequence[Case]) -> list[Outcome]:
        with self.trials() as trials:
            is_cyclic = hasattr(controller, "wants_switch")
            (played,) = trials.play([controller], cases, "cycle" if is_cyclic else self.phases)
        return [trial.outcome for trial in played]

    def keep_report(
        self, policies: Mapping[str, Policy], evaluation: Evaluation, plots: Path
    ) -> None:
        from orchestrator_traffic.lights.network.baselines import PLANS
        from orchestrator_traffic.lights.network.report import keep_junctions, keep_plans

        plans = [] if self.tuned_on else [name for name in PLANS if name in self.compare_with]
        if not (plans or self.report_cases):
            return
        with self.trials() as trials:
            keep_plans(trials, plans, plots.parent / "plans")
            if self.report_cases:
                keep_junctions(trials, policies, evaluation, plots)

    def play_before(self, case: Case) -> str:
        self.own_program([case])
        return "own_program"

    def own_program(self, cases: Sequence[Case]) -> list[Outcome]:
        return self.play(None, cases)

    def with_own_programs(self) -> Self:
        """A copy of this task whose lights ignore all actions."""
        task = copy.copy(self)
        task.runs_own_programs = True
        return task

    def _city(self, copies: int) -> City:
        if not isinstance(sumo := self.simulator, SumoSimulator):
            raise UserError("This env runs on SUMO alone. Use simulator=sumo.")
        sumo.check(self.scene)
        return City(self, copies, sumo.timeout_seconds)
