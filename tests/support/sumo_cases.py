"""Small SUMO scenarios on one crossroads, and plain `sumo` to judge by."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from orchestrator_traffic import NetworkTask, SumoSimulator
from orchestrator_traffic.sumo.files import netconvert, sumo_home

CASE = [{"seed": 3}]
FLOWS = """<flow id="we" from="WC" to="CE" begin="0" end="600" period="exp(0.15)"/>
<flow id="ns" from="NC" to="CS" begin="0" end="600" period="exp(0.12)"/>"""
_ARMS = {"N": (0, 200), "E": (200, 0), "S": (0, -200), "W": (-200, 0)}


def make(**settings):
    task = NetworkTask(**{"min_green_seconds": 5} | settings)
    task.simulator = SumoSimulator(processes=1)
    return task


def tool(name, *words):
    command = [sumo_home() / "bin" / name, "--xml-validation=never", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def always(switch):
    return lambda groups: {"tl": np.full(groups["tl"].present.shape, switch)}


def crossroads(routes=FLOWS, additional="", options=None, building=(), **settings):
    """A task on `x.sumocfg`, written into the working folder. Its light C has three links from
    each of N, E, S and W, in this order."""
    nodes = [{"id": name, "x": x, "y": y} for name, (x, y) in _ARMS.items()]
    nodes.append({"id": "C", "x": 0, "y": 0, "type": "traffic_light"})
    ends = [pair for name in _ARMS for pair in ((name, "C"), ("C", name))]
    edges = [{"id": a + b, "from": a, "to": b, "speed": 13.9} for a, b in ends]
    shutil.copy(netconvert(nodes, edges, options=building), "x.net.xml")
    Path("x.rou.xml").write_text(f"<routes>\n{routes}\n</routes>")
    Path("x.add.xml").write_text(f"<additional>\n{additional}\n</additional>")
    files = {"n": "x.net.xml", "r": "x.rou.xml", "a": "x.add.xml", "end": 600}
    lines = [f'<{key} value="{value}"/>' for key, value in (files | (options or {})).items()]
    Path("x.sumocfg").write_text(f"<configuration>{''.join(lines)}</configuration>")
    return make(config="x.sumocfg", **settings)


def plain_sumo(*words, seed="--seed=3"):
    """The statistics of `x.sumocfg` with the seed of `CASE`, and the delay as we define it."""
    said = tool(
        *("sumo", "-c=x.sumocfg", seed, "--duration-log.statistics", "--tripinfo=trips.xml"),
        *("--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted", *words),
    )
    found = {key: float(x) for key, x in re.findall(r"(\w+): (\d+\.?\d*)", said)}
    trips = ElementTree.parse("trips.xml").findall("tripinfo")
    losses = [float(x.get("timeLoss")) + float(x.get("departDelay")) for x in trips]
    return found | {"delay": np.mean(losses), "vehicles": len(trips)}
