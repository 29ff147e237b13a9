"""The `replay` verb."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from xml.sax.saxutils import escape

from pydantic import Field

from orchestrator import RunError, UserError
from orchestrator.toolkit.envs import check_fit
from orchestrator.toolkit.support import MAX_CASES, unknown, write_atomically
from orchestrator.toolkit.verbs import (
    Checkpoints,
    PolicyOptions,
    Run,
    changes_env,
    check_out,
    find_run,
    load_config,
    read_options,
    read_policies,
    refuse_to_overwrite,
)
from orchestrator_traffic.pictures.animation import draw_animation
from orchestrator_traffic.pictures.episodes import BEFORE, FOLDER, record_episode, why_no_recording
from orchestrator_traffic.pictures.space_time import draw_space_time
from orchestrator_traffic.pictures.storage import read_recording
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.task import TrafficTask


@dataclass
class ReplayOptions(PolicyOptions):
    out: Path = Path("replay.gif")
    case: Annotated[int, Field(ge=0, lt=MAX_CASES)] = 0
    recording: str | None = None
    start: Annotated[float, Field(ge=0)] | None = None
    seconds: Annotated[float, Field(gt=0)] | None = None
    baseline: bool = False


def main(words: Sequence[str]) -> int:
    options, overrides = read_options(ReplayOptions, words, changes_env)
    run, out = find_run(options.run, options.output_dir), options.out
    check_out(out, [".gif", ".png", ".sumocfg"], run)
    kind = out.suffix.lower()
    is_another_episode = overrides or options.case or options.checkpoint != "best"
    if options.recording and (kind == ".sumocfg" or is_another_episode):
        raise UserError(
            f"recording={options.recording} is drawn as it was kept, to a .gif or a .png. "
            "Leave it out to play an episode anew."
        )
    if options.baseline and kind != ".sumocfg":
        raise UserError(f"baseline=true is for a .sumocfg. A {kind} shows the baseline anyway.")
    if (options.start, options.seconds) != (None, None) and kind != ".gif":
        raise UserError(f"start= and seconds= are for a .gif. A {kind} holds the whole episode.")
    if kind == ".sumocfg":
        _check_export(out)
    recordings = (
        _kept(run, options.recording) if options.recording else _played(run, options, overrides)
    )
    if kind == ".sumocfg":
        _export(recordings[0], out)
        print(f"Wrote {out} and its files. Open it with: sumo-gui -c {shlex.quote(str(out))}")
        return 0
    if kind == ".gif":
        draw_animation(recordings, out, options.start, options.seconds)
    else:
        draw_space_time(recordings, out)
    print(f"Wrote {out}")
    return 0


def _kept(run: Run, name: str) -> list[Recording]:
    folder = run.folder / FOLDER
    names = [path.stem for path in folder.glob("*.npz") if not path.stem.endswith(BEFORE)]
    if name not in names:
        raise unknown("recording", name, names)
    return [read_recording(folder / f"{name}{suffix}.npz") for suffix in (BEFORE, "")]


def _played(run: Run, options: ReplayOptions, overrides: Sequence[str]) -> list[Recording]:
    config = load_config(run, overrides)
    if not isinstance(task := config.env, TrafficTask):
        raise UserError(
            f"{run.name} is a run of env={config.choices.get('env')}, and replay is for traffic. "
            "For a video of another env, use: rollout out=FILE.mp4"
        )
    refuse_to_overwrite(options.out, task)
    policies = read_policies(Checkpoints(run.folder).choose(options.checkpoint).folder)
    drivers = [None, policies]
    if options.out.suffix.lower() == ".sumocfg":
        task, drivers = task.on_sumo(), [None if options.baseline else policies]
    check_fit(policies, task)
    case = next(iter(task.cases("test", options.case + 1).values()))[-1]
    recordings = [recording for who in drivers if (recording := record_episode(task, who, case))]
    if len(recordings) < len(drivers):
        raise RunError(f"{why_no_recording(task)}, so there is nothing to show.")
    return recordings


def _check_export(out: Path) -> None:
    """An export writes three more files beside `out`, which must not replace the user's own."""
    if set(",%") & set(out.name):
        raise UserError(f"out={out}: SUMO misreads , and % in a file's name. Leave them out.")
    for path in (out, *(out.with_suffix(f".{kind}.xml") for kind in ("net", "rou", "add"))):
        if os.path.lexists(path):
            raise UserError(f"out={out} would overwrite {path}. Remove it, or choose another name.")


def _export(recording: Recording, out: Path) -> None:
    stem = escape(out.stem, {'"': "&quot;"}).encode()
    for suffix, content in recording.scenario.items():
        if suffix == ".sumocfg":
            write_atomically(out, content.replace(b"STEM", stem))
        else:
            write_atomically(out.with_suffix(suffix), content)
