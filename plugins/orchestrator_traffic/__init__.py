"""Traffic control: Flow's scenes on a compiled simulator and on SUMO."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import lazy_loader

from orchestrator import Verb, hookimpl

if TYPE_CHECKING:
    from orchestrator import Config, Evaluation, Policy

# Configs, checkpoints and other plugins name these by the package alone. Every SUMO worker imports
# this module, so it loads nothing until it is asked for.
__getattr__, *_ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "lights.grid.accounts": ["GridAccounts"],
        "lights.grid.task": ["GridCavTask", "GridTask"],
        "lights.network.scorer": ["PhaseScorer", "PhaseSummary"],
        "lights.network.task": ["NetworkTask"],
        "lights.task": ["LightsTask"],
        "native.simulator": ["NativeSimulator"],
        "roads.highway_tasks": ["BottleneckTask", "HighwayTask", "MergeTask"],
        "roads.task": ["RoadTask"],
        "roads.track_tasks": ["FigureEightTask", "RingTask", "TrackTask"],
        "simulation.driver": ["Driver"],
        "simulation.grid_layout": ["GridTraffic", "Streets"],
        "simulation.recording": ["Recording"],
        "simulation.roads": ["TOTALS", "Demand", "Lap", "RoadScene", "RoadTraffic", "Rules"],
        "simulation.signals": ["Signals"],
        "simulation.simulator": ["GridEngine", "RoadEngine", "Simulator"],
        "sumo.simulator": ["SumoSimulator"],
        "task": ["TrafficTask"],
    },
)


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).parent / "conf"


@hookimpl
def orchestrator_verbs() -> list[Verb]:
    return [Verb("replay", "draw a traffic run's episode, or export it for sumo-gui", _replay)]


def _replay(words: Sequence[str]) -> int:
    """Play a traffic run's episode again: as pictures beside the baseline, or for sumo-gui.

    python -m orchestrator replay run=latest out=scene/ring.sumocfg

    out=FILE.gif       an animation (the default is replay.gif)
    out=FILE.png       a space-time diagram
    out=FILE.sumocfg   the episode on SUMO, with its network, routes and lights beside it;
                       it is for viewing, and SUMO's statistics of it are not the episode's
    run=RUN            latest (the default), a name, a folder or an MLflow id
    checkpoint=        best (the default), last or a step
    case=N             which test case, from 0
    recording=NAME     draw an episode that the run kept, such as test_default, and simulate nothing
    start=S seconds=S  the part to animate; by default the last of the busiest 150 frames
    baseline=true      export the baseline's episode in place of the policy's
    allow_code=true    let a run from elsewhere import the code that its config names
    simulator=NAME, env.KEY=, output_dir=DIR
    """
    from orchestrator_traffic.pictures.replay import main

    return main(words)


@hookimpl
def orchestrator_evaluated(
    config: Config, evaluation: Evaluation, plots: Path, policies: Mapping[str, Policy]
) -> None:
    from orchestrator_traffic.task import TrafficTask

    if isinstance(config.env, TrafficTask):
        config.env.keep_report(policies, evaluation, plots)
    if isinstance(config.env, TrafficTask) and config.env.pictures:
        from orchestrator_traffic.pictures.episodes import keep_episode

        keep_episode(config.env, policies, evaluation, plots)
