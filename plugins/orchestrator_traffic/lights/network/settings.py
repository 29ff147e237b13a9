"""The keys of `env=sumo_network`, and the scenario that they name."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field

from orchestrator import UserError
from orchestrator_traffic.lights.network.sumocfg import Scenario, read_config
from orchestrator_traffic.lights.task import MAX_SECONDS, LightsTask


@dataclass
class NetworkSettings(LightsTask):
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
    said: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """What the user has been told about the scenario."""

    scene = "sumo_network"
    runs_own_programs = False
    """Whether the lights ignore all actions. See `NetworkTask.with_own_programs`."""

    def scenario(self) -> Scenario:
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
