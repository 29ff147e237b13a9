"""Traffic control: Flow's scenes on a compiled simulator and on SUMO."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator import Verb, hookimpl

if TYPE_CHECKING:
    from orchestrator import Config, Evaluation, Policy


@hookimpl
def orchestrator_config_dir() -> Path:
    return Path(__file__).parent / "conf"


@hookimpl
def orchestrator_verbs() -> list[Verb]:
    from orchestrator_traffic.replay import main

    return [Verb("replay", "draw a traffic run's episode, or export it for sumo-gui", main)]


@hookimpl
def orchestrator_evaluated(
    config: Config, evaluation: Evaluation, plots: Path, policies: Mapping[str, Policy]
) -> None:
    from orchestrator_traffic.task import TrafficTask

    if isinstance(config.env, TrafficTask) and config.env.pictures:
        from orchestrator_traffic.filming import keep_episode

        keep_episode(config.env, policies, evaluation, plots)
