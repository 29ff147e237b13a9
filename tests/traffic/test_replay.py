"""A run's recordings, its pictures and its export for sumo-gui."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from orchestrator import UserError
from orchestrator_traffic import GridTask, MergeTask, NativeSimulator, SumoSimulator
from orchestrator_traffic.pictures.animation import draw_animation
from orchestrator_traffic.pictures.episodes import record_episode
from orchestrator_traffic.pictures.space_time import draw_space_time
from orchestrator_traffic.pictures.storage import read_recording, save_recording
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.files import sumo_home

pytestmark = pytest.mark.usefixtures("reused_workers")
TINY = "env=ring algo=ppo env.steps=200 env.warm_up=100 env.num_envs=4 algo.rollout_steps=10"
TINY += " train.steps=40 env.validation_cases=2 env.test_cases=2 env.sumo_cases=1 name=ring"


def test_a_run_is_judged_drawn_and_exported_after_it_is_moved(cli, untracked):
    said = cli(*TINY.split()).stdout
    assert "all human" in said and "follower stopper" in said
    run = Path(shutil.move("outputs/runs/ring", "moved"))
    scores = json.loads((run / "result.json").read_text())["test"]
    assert scores["sumo"]["failed"] == 0 and scores["sumo"]["fuel"] > 0
    for label in ("test_default", "test_sumo"):
        assert Image.open(run / "plots" / f"{label}_episode.gif").n_frames == 61
        assert Image.open(run / "plots" / f"{label}_space_time.png").width > 800
    native, kept = (read_recording(run / f"recordings/test_{x}.npz") for x in ("default", "sumo"))
    for name in ("x", "y", "speed"):
        assert kept.samples[name] == pytest.approx(native.samples[name], abs=0.1)
    assert [frame["automated"].sum() for frame in kept.frames] == [0] * 21 + [1] * 40

    cli("replay", "run=moved", "recording=test_sumo", "start=10", "seconds=5", "out=kept.gif")
    assert Image.open("kept.gif").n_frames == 10
    cli("replay", "run=moved", "recording=test_sumo", "checkpoint=last", code=2)
    assert "Did you mean 'test_sumo'" in cli("replay", "run=moved", "recording=sumo", code=2).stderr
    assert "for a .gif" in cli("replay", "run=moved", "start=1", "out=a.png", code=2).stderr
    assert "ends at 30 s" in cli("replay", "run=moved", "start=31", code=2).stderr

    cli("replay", "run=moved", "out=scene/a & b.sumocfg")
    assert "overwrite" in cli("replay", "run=moved", "out=scene/a & b.sumocfg", code=2).stderr
    shutil.move("scene", "sent")
    command = [sumo_home() / "bin" / "sumo", "-c", "sent/a & b.sumocfg", "--fcd-output=seen.xml"]
    subprocess.run(command, check=True, capture_output=True)
    misses = [
        np.hypot(float(seen.get("x")) - row["x"], float(seen.get("y")) - row["y"])
        for frame, step in zip(
            kept.frames, ElementTree.parse("seen.xml").getroot()[::5], strict=True
        )
        for row, seen in zip(frame, sorted(step, key=lambda x: int(x.get("id"))), strict=True)
    ]
    assert len(misses) == 61 * 22 and np.mean(misses) < 1


def test_an_open_road_is_recorded_alike_on_both_simulators():
    recordings = []
    for simulator in (NativeSimulator(), SumoSimulator()):
        task = MergeTask(steps=40, hold=5, ramp_inflow=0)
        task.simulator = simulator
        recordings.append(record_episode(task, None, {"seed": 5}))
    native, sumo = (np.sort(x.samples, order=["frame", "vehicle"]) for x in recordings)
    assert len(native) > 700 and np.array_equal(native["vehicle"], sumo["vehicle"])
    assert sumo["along"] == pytest.approx(native["along"], abs=2)


def test_an_export_replays_the_lights(tmp_path):
    task = GridTask(seconds=60)
    task.simulator = SumoSimulator()
    recording = record_episode(task, None, {"seed": 5})
    for suffix, content in recording.scenario.items():
        (tmp_path / f"STEM{suffix}").write_bytes(content)
    command = [sumo_home() / "bin" / "sumo", "-c", "STEM.sumocfg", "--fcd-output=seen.xml"]
    subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)
    seen = ElementTree.parse(tmp_path / "seen.xml").findall(".//vehicle")
    assert len({x.get("id") for x in seen}) == len(set(recording.samples["vehicle"])) > 20
    speeds = [float(x.get("speed")) for x in seen]
    assert np.mean(speeds) == pytest.approx(recording.samples["speed"].mean(), rel=0.15)
    programs = ElementTree.parse(tmp_path / "STEM.add.xml").getroot()
    assert len(programs) == 9 and all(len(program) > 2 for program in programs)


def junction():
    lanes = [np.array([[0, 0], [50, 0], [100, 0.0]]), np.array([[50, -50], [50, 50.0]])]
    recording = Recording(1.0, lanes, np.array([[45, 0, 45], [50, -5, np.nan]]), title="$x^$")
    recording.add([], [], [], [], [], [], "rG")
    recording.add([4], [True], [10], [0], [3], [10], "Gr")
    recording.add([], [], [], [], [], [], "yr")
    return recording


def test_a_recording_reads_back_and_draws_with_empty_frames(tmp_path):
    save_recording(junction(), tmp_path / "a.npz")
    read = read_recording(tmp_path / "a.npz")
    assert [len(frame) for frame in read.frames] == [0, 1, 0] and read.lights == ["rG", "Gr", "yr"]
    assert [len(lane) for lane in read.lanes] == [3, 2] and read.frames[1]["vehicle"] == 4
    draw_space_time([read], tmp_path / "a.png")
    draw_animation([read], tmp_path / "a.gif")
    animation = Image.open(tmp_path / "a.gif")
    for frame, has_yellow in enumerate([False, False, True]):
        animation.seek(frame)
        colours = {colour for _, colour in animation.convert("RGB").getcolors()}
        assert ((240, 190, 0) in colours) == has_yellow


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade orchestrator"),
        ({"lights": np.array([print], object)}, "Cannot read the recording"),
        ({"samples": np.zeros(3)}, "Cannot read the recording"),
        ({"frame_seconds": 0}, "Cannot read the recording"),
    ],
)
def test_a_foreign_recording_is_refused(tmp_path, change, message):
    save_recording(junction(), path := tmp_path / "a.npz")
    np.savez(path, **dict(np.load(path)) | change)
    with pytest.raises(UserError, match=message):
        read_recording(path)
