"""Plays one case again to record it, with a policy and with the task's baseline."""

import logging
from collections.abc import Mapping
from pathlib import Path

from orchestrator import Case, Evaluation, Policy
from orchestrator.toolkit.envs import evaluate
from orchestrator_traffic.pictures.animation import draw_animation
from orchestrator_traffic.pictures.space_time import draw_space_time
from orchestrator_traffic.pictures.storage import save_recording
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.task import TrafficTask

log = logging.getLogger(__name__)
FOLDER = "recordings"
BEFORE = "_before"


def record_episode(
    task: TrafficTask, policies: Mapping[str, Policy] | None, case: Case
) -> Recording | None:
    """Without policies it is the baseline's episode. There is none if the simulator failed."""
    recordings: list[Recording] = []
    task, title = task.recording_into(recordings), "policy"
    if policies is None:
        title = task.play_before(case).replace("_", " ")
    else:
        evaluate(task, policies, [case])
    if not (recordings and recordings[0].frames):
        return None
    recordings[0].title = f"{title}, on {task.simulator.name}"
    return recordings[0]


def why_no_recording(task: TrafficTask) -> str:
    simulator = task.checked_simulator()
    return f"{simulator.name} {'failed in' if simulator.can_fail else 'did not record'} the episode"


def keep_episode(
    task: TrafficTask, policies: Mapping[str, Policy], evaluation: Evaluation, plots: Path
) -> None:
    """Store and draw the first case, before and after."""
    before, after = (record_episode(task, who, evaluation.cases[0]) for who in (None, policies))
    if before is None or after is None:
        log.warning("%s that was to be drawn, so there are no pictures.", why_no_recording(task))
        return
    label, folder = evaluation.label, plots.with_name(FOLDER)
    folder.mkdir(exist_ok=True)
    save_recording(before, folder / f"{label}{BEFORE}.npz")
    save_recording(after, folder / f"{label}.npz")
    draw_space_time([before, after], plots / f"{label}_space_time.png")
    draw_animation([before, after], plots / f"{label}_episode.gif")
