"""The keys of `env=sumo_network`, and the scenario that they name."""

import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from orchestrator import Case, UserError
from orchestrator_traffic.lights.network.sumocfg import Scenario, read_config
from orchestrator_traffic.lights.task import MAX_SECONDS, LightsTask

BaselineName = Literal[
    "own_program",
    "fixed_time",
    "actuated",
    "actuated_plan",
    "max_pressure",
    "cyclic_max_pressure",
    "greedy",
    "rule",
]


def listed(paths: Path | list[Path]) -> list[Path]:
    return [*map(Path, paths if isinstance(paths, list) else [paths])]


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
    phases: Literal["cycle", "any"] = field(default="cycle", kw_only=True)
    """A light holds its green or goes on to the next, or it chooses any of its greens."""
    clearance: Literal["own", "yellow_only"] = field(default="own", kw_only=True)
    """The program's clearances and limits on greens, or `yellow_seconds` of yellow and no more."""
    view: Literal["movements", "detectors", "streams"] | None = field(default=None, kw_only=True)
    """What a light sees. By default `streams` in a cycle, and otherwise `movements`."""
    view_metres: Annotated[float, Field(ge=10, le=2000)] = field(default=300.0, kw_only=True)
    """How far before its stop lines a light sees."""
    max_greens: Annotated[int, Field(ge=2, le=64)] = field(default=8, kw_only=True)
    """The actions of `phases=any`. A policy fits every light that has no more greens."""
    scale: Annotated[float, Field(gt=0, le=10)] = field(default=1.0, kw_only=True)
    """A factor on all demand."""
    scale_spread: Annotated[float, Field(ge=0, le=0.9)] = field(default=0.0, kw_only=True)
    """In training and in the test set `varied`, demand is up to this share lower or higher."""
    jitter_seconds: Annotated[float, Field(ge=0, le=3600)] = field(default=0.0, kw_only=True)
    """In training and in the set `varied`, each departure is later by a random time up to this."""
    test_routes: Path | list[Path] | None = field(default=None, kw_only=True)
    """Route files that training never sees, for the test set `test_routes`."""
    compare_with: list[BaselineName] = field(
        default_factory=lambda: list(get_args(BaselineName)), kw_only=True
    )
    """The baselines. `[]` skips them all."""
    report_cases: Annotated[int, Field(ge=0, le=100)] = field(default=2, kw_only=True)
    """The test cases that are played again for the table of junctions and the map. 0 for none."""
    said: set[str] = field(default_factory=set, init=False, repr=False, compare=False)
    """What the user has been told about the scenario."""

    counts: list[Any] | None = field(default=None, init=False, repr=False, compare=False)
    """If it is a list, each episode's `Count` is appended to it."""

    scene = "sumo_network"
    always_reports = ("delay",)
    shaping_keys = ("view", "view_metres", "max_greens", "action_mask")
    runs_own_programs = False
    """Whether the lights ignore all actions. See `NetworkTask.with_own_programs`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.view == "streams" and self.phases == "any":
            raise UserError(
                "env.view=streams shows this green and the next, and env.phases=any chooses among "
                "all. Use env.view=movements."
            )

    @property
    def shown(self) -> str:
        """The view in use: `view`, or else the default for `phases`."""
        return self.view or ("streams" if self.phases == "cycle" else "movements")

    def varied(self, seed: int) -> Case:
        """The case of this seed with its demand scaled and jittered, if the settings ask for it."""
        if not (self.scale_spread or self.jitter_seconds):
            return {"seed": seed}
        scale = 1 + self.scale_spread * random.Random(seed).uniform(-1, 1)
        return {"seed": seed, "scale": round(scale, 3), "jitter_seconds": self.jitter_seconds}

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
                scenario.files[option] = listed(paths)
        if self.begin is not None:
            scenario.options["begin"] = f"{self.begin:.3f}"
        if not scenario.files.get("net-file"):
            raise UserError(f"{self.config} names no net-file. Add one, or give env.network=FILE.")
        return scenario
