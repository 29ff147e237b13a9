"""The task `env=sumo_network`: the lights of a user's own SUMO scenario."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from orchestrator import Case, Outcome, Scenes, UserError
from orchestrator_traffic.lights.task import MAX_SECONDS, LightsTask

if TYPE_CHECKING:
    from orchestrator_traffic.lights.sumocfg import Scenario

log = logging.getLogger(__name__)


@dataclass
class NetworkTask(LightsTask):
    """See docs/lights.md. Files that are named here replace those of the config."""

    config: Path | None = None
    """A `.sumocfg`."""
    network: Path | None = None
    """A `.net.xml`, in place of the config's."""
    routes: Path | list[Path] | None = None
    """One route file or a list, in place of the config's."""
    additional: Path | list[Path] | None = None
    """One additional file or a list, in place of the config's."""
    lights: list[str | int] = field(default_factory=list)
    """The ids of the lights to control. By default all that have two green phases or more."""
    begin: Annotated[float, Field(ge=0, le=1e9)] | None = None
    """The second of SUMO's clock at which an episode starts, in place of the config's."""
    seconds: Annotated[int, Field(ge=1, le=MAX_SECONDS)] | None = None
    """By default from the config's `begin` to its `end`, or else an hour."""
    hands_off: bool = field(default=False, init=False, repr=False)
    """Whether the lights ignore all actions, and run their own programs."""
    said: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """What the user has been told about the scenario."""
    has_native = False

    def scenario(self) -> Scenario:
        from orchestrator_traffic.lights.sumocfg import Scenario, read_config

        if not (self.config or self.network):
            raise UserError(
                "env=sumo_network needs your scenario. Give env.config=FILE.sumocfg, or "
                "env.network=FILE.net.xml env.routes=FILE.rou.xml."
            )
        scenario = read_config(Path(self.config)) if self.config else Scenario()
        given = {
            "net-file": self.network,
            "route-files": self.routes,
            "additional-files": self.additional,
        }
        for option, paths in given.items():
            if paths is not None:
                scenario.files[option] = [*map(Path, paths if isinstance(paths, list) else [paths])]
        if self.begin is not None:
            scenario.options["begin"] = f"{self.begin:.3f}"
        if not scenario.files.get("net-file"):
            raise UserError(f"{self.config} names no net-file. Add one, or give env.network=FILE.")
        return scenario

    def make_scenes(self, copies: int) -> Scenes:
        sumo = self.sumo()
        assert sumo
        from orchestrator_traffic.lights.network import NetworkScenes

        return NetworkScenes(self, copies, sumo.timeout_seconds)

    def keep_files(self, folder: Path) -> None:
        from orchestrator_traffic.lights.inputs import Bundle

        scenario = self.scenario()
        self.config = Bundle(folder).write(scenario.files, scenario.options)
        self.network = self.routes = self.additional = None

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Sequence[Outcome]]:
        from orchestrator_traffic.lights import controllers as rivals

        log.info("Tuning and scoring the baselines on SUMO.")
        task, least = self.as_conventional(), self.min_green_seconds
        plans = rivals.combinations(rivals.ScaledProgram, (0.25, 0.4, 0.65, 1, 1.4))
        actuated = rivals.combinations(rivals.Actuated, [least], (2, 3, 5), [10])
        pressure = rivals.combinations(rivals.MaxPressure, (least, least + 7), (False, True))
        return {
            "own_program": self._left_alone(cases),
            "fixed_time": self.play(rivals.least_delay(task, plans), cases),
            "actuated": self.play(rivals.least_delay(task, actuated), cases),
            "max_pressure": self.play(rivals.least_delay(task, pressure), cases),
        }

    def play_before(self, case: Case) -> str:
        self._left_alone([case])
        return "own_program"

    def _left_alone(self, cases: Sequence[Case]) -> list[Outcome]:
        from orchestrator_traffic.lights.controllers import ScaledProgram

        task = copy.copy(self)
        task.hands_off = True
        return task.play(ScaledProgram(1.0), cases)
