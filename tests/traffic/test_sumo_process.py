"""Real SUMO in its worker: crashes, hangs, bad files and what is left behind."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from harness import wait_for

from orchestrator import Episode, UserError
from orchestrator.envs.batch import info_row
from orchestrator_traffic import RingTask, SumoSimulator
from orchestrator_traffic.roads.tracks import Ring
from orchestrator_traffic.simulation.cache import cache_folder
from orchestrator_traffic.sumo.copies import SumoCopies
from orchestrator_traffic.sumo.files import netconvert
from orchestrator_traffic.sumo.networks import ring, scenario_maker

SCENE = RingTask(steps=100, warm_up=0).road_scene()
WORKER = "orchestrator_traffic.sumo.worker.roads:TrackWorker"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def ring_scenario():
    lap = Ring(1, 22, (240, 240), 1, 1, False).plan(0, 0, {})
    return scenario_maker(SCENE)(lap)


@pytest.mark.parametrize(
    ("blow", "said"), [(signal.SIGSEGV, "SUMO crashed"), (signal.SIGSTOP, "no answer in 2 s")]
)
def test_a_crash_or_a_hang_fails_one_episode_and_sumo_starts_again(blow, said, monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "orchestrator_traffic.sumo.copies.log.warning", lambda _, reason: warnings.append(reason)
    )
    task = RingTask(steps=30, warm_up=10, hold=10, lengths=(240, 240))
    task.simulator = SumoSimulator(timeout_seconds=2)
    actions = np.zeros((2, 1))
    with closing(task.make_env(2)) as env:
        env.reset(seed=0)
        first = [worker.process.pid for worker in env.engine.copies.workers]
        os.kill(first[0], blow)
        seen, rewards, ended, cut, info = env.step(actions)
        assert (ended.tolist(), cut.tolist(), rewards[0]) == ([False] * 2, [True, False], 0)
        assert env.observation_space.contains(seen) and is_gone(first[0]) and said in warnings[0]
        lost = task.score(Episode({"length": 240}, 0, 1, False, info_row(info, 0))).metrics
        assert (lost["failed"], lost["mean_speed"]) == (1, 0)
        env.step(actions)
        *_, cut, info = env.step(actions)
        assert cut.tolist() == [False, True] and not info["failed"].any() and info["metres"].all()
        second = [worker.process.pid for worker in env.engine.copies.workers]
    assert second[1] == first[1] and all(map(is_gone, second))


def test_a_stuck_worker_dies_with_its_killed_parent():
    script = """
import os, signal, time
from orchestrator_traffic.sumo.copies import SumoCopies
copies = SumoCopies("builtins:list", (), 1, 60)
copies.ask_first("clear")
(worker,) = copies.workers
os.kill(worker.process.pid, signal.SIGSTOP)
print(worker.process.pid, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        assert not is_gone(worker)
        parent.kill()
    wait_for(lambda: is_gone(worker), 10)


def test_a_bad_network_shows_sumos_own_error_and_a_named_schema_is_not_opened(tmp_path):
    scenario, path = ring_scenario(), tmp_path / "ring.net.xml"
    text = scenario.network.read_text()
    with closing(SumoCopies(WORKER, [SCENE], 1, 60)) as worker:
        path.write_text(text.replace('to="n1"', 'to="nowhere"'))
        with pytest.raises(UserError, match=r"(?s)SUMO cannot run this scene.*Unknown to-node"):
            worker.ask_first("start", *scenario._replace(network=path))
        (schema := tmp_path / "broken.xsd").write_text("not a schema")
        path.write_text(text.replace("http://sumo.dlr.de/xsd/net_file.xsd", schema.as_uri()))
        assert schema.name in path.read_text()
        assert worker.ask_first("start", *scenario._replace(network=path)).count == 22


def test_netconvert_keeps_names_as_text_and_reports_its_errors():
    name = '"/><edge id="x" & é'
    nodes = [{"id": "a", "x": 0, "y": 0}, {"id": "b", "x": 90, "y": 0}]
    path = netconvert(nodes, [{"id": "e", "from": "a", "to": "b", "name": name}])
    assert [edge.get("name") for edge in ElementTree.parse(path).iter("edge")] == [name]
    with pytest.raises(UserError, match=r"(?s)cannot build this network.*'c' is not known"):
        netconvert(nodes, [{"id": "e", "from": "a", "to": "c"}])


def test_a_cache_that_cannot_be_written_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path / "file"))
    assert ring(240.0).path.parent == cache_folder() != tmp_path / "file" / "traffic"
