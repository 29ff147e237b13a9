"""The task `env=sumo_network`: the lights of a user's own SUMO scenario."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator import Case, Outcome, Scenes, UserError
from orchestrator_traffic.lights.control.controllers import Actuated, MaxPressure, ScaledProgram
from orchestrator_traffic.lights.control.tuning import combinations
from orchestrator_traffic.lights.network.inputs import Bundle
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.sumo.simulator import SumoSimulator

log = logging.getLogger(__name__)


@dataclass
class NetworkTask(NetworkSettings):
    """See docs/lights.md. Files that are named here replace those of the config."""

    def make_scenes(self, copies: int) -> Scenes:
        from orchestrator_traffic.lights.network.scenes import NetworkScenes

        if not isinstance(sumo := self.simulator, SumoSimulator):
            raise UserError("This env runs on SUMO alone. Use simulator=sumo.")
        sumo.check(self.scene)
        return NetworkScenes(self, copies, sumo.timeout_seconds)

    def keep_files(self, folder: Path) -> None:
        scenario = self.scenario()
        self.config = Bundle(folder).write(scenario.files, scenario.options)
        self.network = self.routes = self.additional = None

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        log.info("Tuning and scoring the baselines on SUMO.")
        least = self.min_green_seconds
        plans = combinations(ScaledProgram, (0.25, 0.4, 0.65, 1, 1.4))
        actuated = combinations(Actuated, [least], (2, 3, 5), [10])
        pressure = combinations(MaxPressure, (least, least + 7), (False, True))
        return {
            "own_program": self.own_program(cases),
            "fixed_time": self.play(self.least_delay(plans), cases),
            "actuated": self.play(self.least_delay(actuated), cases),
            "max_pressure": self.play(self.least_delay(pressure), cases),
        }

    def play_before(self, case: Case) -> str:
        self.own_program([case])
        return "own_program"

    def own_program(self, cases: Sequence[Case]) -> list[Outcome]:
        return self.with_own_programs().play(ScaledProgram(1.0), cases)

    def with_own_programs(self) -> Self:
        """A copy of this task whose lights ignore all actions."""
        task = copy.copy(self)
        task.runs_own_programs = True
        return task
