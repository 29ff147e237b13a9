"""What every traffic task shares: its simulator, its second test on SUMO and its recordings."""

import copy
import importlib.util
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from orchestrator import Case, Evaluation, Policy, Task, UserError
from orchestrator.toolkit.support import MAX_CASES, install_line
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.simulator import Simulator
from orchestrator_traffic.sumo.simulator import SumoSimulator

log = logging.getLogger(__name__)


@dataclass
class TrafficTask(Task):
    """Base of the traffic envs. It mixes with `MultiAgentTask`."""

    sumo_cases: Annotated[int, Field(ge=0, le=MAX_CASES)] = 10
    """How many test cases of a `native` run are played again on SUMO. 0 for none."""
    pictures: bool = True
    """Whether a test records its first case, and draws it."""

    scene: ClassVar[str]
    """The name by which a simulator knows this env."""
    recordings: list[Recording] | None = field(default=None, init=False, repr=False)
    """Set by `recording_into`."""
    _simulator = None

    @property  # type: ignore[misc]
    def simulator(self) -> Any:
        return self._simulator

    @simulator.setter
    def simulator(self, simulator: Any) -> None:
        """Cap the copies too: presets ask for hundreds, and on SUMO each is a process."""
        self._simulator = simulator
        if isinstance(simulator, Simulator) and (most := simulator.max_copies):
            self.num_envs = min(self.num_envs, most)
            self.evaluation_envs = min(self.evaluation_envs or most, most)

    def checked_simulator(self) -> Simulator:
        """Refuses a simulator that cannot run this scene."""
        if not isinstance(self.simulator, Simulator):
            given = "none" if self.simulator is None else type(self.simulator).__name__
            raise UserError(
                f"This env needs a traffic simulator and was given {given}. "
                "Use simulator=native or simulator=sumo."
            )
        self.simulator.check(self.scene)
        return self.simulator

    def recording_into(self, recordings: list[Recording]) -> Self:
        """A copy of this task for an env of one copy, which appends each episode to the list."""
        task = copy.copy(self)
        task.recordings, task.workers = recordings, 0
        return task

    def on_sumo(self) -> Self:
        judge = copy.copy(self)
        if not isinstance(self.simulator, SumoSimulator):
            judge.simulator, judge.workers = SumoSimulator(), 0
        return judge

    def judges(self) -> Mapping[str, Task]:
        if not self.sumo_cases or isinstance(self.simulator, SumoSimulator):
            return {}
        if importlib.util.find_spec("libsumo") is None:
            log.info("SUMO is not installed, so it gives no scores. %s", install_line("sumo"))
            return {}
        judge = self.on_sumo()
        judge.test_cases = min(self.sumo_cases, self.test_cases)
        return {"sumo": judge}

    def keep_report(
        self, policies: Mapping[str, Policy], evaluation: Evaluation, plots: Path
    ) -> None:
        """Write what this env has to show of a test, beside the pictures of its first case."""

    def play_before(self, case: Case) -> str:
        """Play the case with the baseline that pictures show as "before", and give its name."""
        raise NotImplementedError
