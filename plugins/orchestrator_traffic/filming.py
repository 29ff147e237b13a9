"""Plays one case again to record it, with a policy and with the task's baseline."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path

from orchestrator import Case, Evaluation, Policy
from orchestrator.toolkit.envs import evaluate
from orchestrator_traffic.recording import Recording
from orchestrator_traffic.task import TrafficTask

log = logging.getLogger(__name__)
FOLDER = "recordings"
BEFORE = "_before"


def film(task: TrafficTask, policies: Mapping[str, Policy] | None, case: Case) -> Recording | None:
    """Without policies it is the baseline's episode. There is none if SUMO failed."""
    task = copy.copy(task)
    task.tape, task.workers = [], 0
    if policies is None:
        title = task.play_before(case).replace("_", " ")
    else:
        title, _ = "policy", evaluate(task, policies, [case], "film")
    if not (task.tape and task.tape[0].frames):
        return None
    recording: Recording = task.tape[0]
    recording.title = f"{title}, on {'SUMO' if task.sumo() else 'native'}"
    return recording


def keep_episode(
    task: TrafficTask, policies: Mapping[str, Policy], evaluation: Evaluation, plots: Path
) -> None:
    """Store and draw the first case, before and after."""
    from orchestrator_traffic.pictures.animation import draw_animation
    from orchestrator_traffic.pictures.space_time import draw_space_time

    before, after = (film(task, who, evaluation.cases[0]) for who in (None, policies))
    if before is None or after is None:
        log.warning("SUMO failed in the episode that was to be drawn, so there are no pictures.")
        return
    label, folder = evaluation.label, plots.with_name(FOLDER)
    folder.mkdir(exist_ok=True)
    before.save(folder / f"{label}{BEFORE}.npz")
    after.save(folder / f"{label}.npz")
    draw_space_time([before, after], plots / f"{label}_space_time.png")
    draw_animation([before, after], plots / f"{label}_episode.gif")
