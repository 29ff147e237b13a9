"""What every traffic task shares: its simulator, its judge and its recordings."""

from __future__ import annotations

import copy
import importlib.util
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from orchestrator import Case, Task, UserError
from orchestrator.toolkit.support import MAX_CASES, install_line, require
from orchestrator_traffic.simulator import NativeSimulator, SumoSimulator

log = logging.getLogger(__name__)


@dataclass
class TrafficTask(Task):
    """Base of the traffic envs. It mixes with `MultiAgentTask`."""

    sumo_cases: Annotated[int, Field(ge=0, le=MAX_CASES)] = 10
    """How many test cases of a `native` run are played again on SUMO. 0 for none."""
    pictures: bool = True
    """Whether a test records its first case, and draws it."""
    tape: Any = field(default=None, init=False, repr=False)
    """While this is a list, the env has one copy and appends a `Recording` of each episode."""
    has_native: ClassVar[bool] = True

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Presets ask for hundreds of copies, and on SUMO each would be a process.
        if name == "simulator" and isinstance(value, SumoSimulator):
            self.num_envs = min(self.num_envs, value.processes)
            self.evaluation_envs = min(self.evaluation_envs or value.processes, value.processes)

    def sumo(self) -> SumoSimulator | None:
        """SUMO's settings, or None on `native`. Refuses a simulator that cannot run this scene."""
        if isinstance(self.simulator, SumoSimulator):
            require("libsumo", "sumo", "simulator=sumo")
            require("sumo", "sumo", "simulator=sumo")
            return self.simulator
        if not self.has_native:
            raise UserError("This env runs on SUMO alone. Use simulator=sumo.")
        if not isinstance(self.simulator, NativeSimulator):
            given = "none" if self.simulator is None else type(self.simulator).__name__
            raise UserError(
                f"This env needs a traffic simulator and was given {given}. "
                "Use simulator=native or simulator=sumo."
            )
        return None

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

    def play_before(self, case: Case) -> str:
        """Play the case with the baseline that pictures show as "before", and give its name."""
        raise NotImplementedError
