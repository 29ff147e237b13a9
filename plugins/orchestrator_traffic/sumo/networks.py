"""The scenes without lights as SUMO's networks and routes."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from orchestrator_traffic.simulation import road_layouts as at
from orchestrator_traffic.simulation.arrays import Floats
from orchestrator_traffic.simulation.driver import AUTOMATED
from orchestrator_traffic.simulation.roads import Demand, Lap, RoadScene, Rules
from orchestrator_traffic.sumo.files import netconvert
from orchestrator_traffic.sumo.markup import document, element

_FULL_SPEED_TURNS = "--junctions.limit-turn-speed=-1"
_SEAM = 0.1
"""The shortest lane that SUMO has, which joins two edges of one road."""


class Network(NamedTuple):
    path: Path
    starts: dict[str, float]
    """The edges of the main road in their order, and the distance at which each begins."""


class RoadScenario(NamedTuple):
    """One episode, as the arguments of a worker's `start`."""

    network: Path
    corridor: dict[str, float]
    routes: str
    plan: Lap | Demand


def scenario_maker(scene: RoadScene) -> Callable[[Any], RoadScenario]:
    """The function from an episode's plan to its scenario."""
    if scene.name == "ring":
        return lambda lap: _track_scenario(ring(lap.length), scene, lap)
    if scene.name == "figure_eight":
        return partial(_track_scenario, figure_eight(), scene)
    if scene.name == "merge":
        routes = zip(("highway exit", "ramp exit"), at.MERGE_ENTRY_SPEEDS, strict=True)
        entries = [(edges, 0, speed) for edges, speed in routes]
        return partial(_open_scenario, merge(), scene.rules, entries, at.SPEED_LIMIT)
    network = bottleneck()
    entries = [(" ".join(network.starts), lane, at.BOTTLENECK_ENTRY_SPEED) for lane in range(4)]
    return partial(_open_scenario, network, scene.rules, entries, at.BOTTLENECK_SPEED_LIMIT)


def ring(length: float) -> Network:
    ends = np.linspace(0, length, 3)
    nodes = [_node(f"n{k}", at.ring_points(ends[k], length)) for k in range(2)]
    edges = [
        _edge(f"e{k}", f"n{k}", f"n{1 - k}", end - start)
        | _shape(at.ring_points(np.linspace(start, end, 40), length))
        for k, (start, end) in enumerate(pairwise(ends))
    ]
    links = [_link("e0", "e1"), _link("e1", "e0")]
    path = netconvert(nodes, edges, links, ["--no-internal-links"])
    return Network(path, {"e0": 0.0, "e1": length / 2})


def figure_eight() -> Network:
    nodes = [_node("crossing", at.eight_points(0)) | {"type": "priority", "radius": 3.1}]
    starts: dict[str, float] = {}
    edges, links = [], []
    for loop, line in enumerate((at.MINOR_LINE, at.MAJOR_LINE)):
        begin, seam, far = loop * at.EIGHT_LENGTH / 2, line - at.EIGHT_VIEW, f"far{loop}"
        away, back = f"away{loop}", f"back{loop}"
        starts |= {away: begin + at.CROSSING / 2, back: seam}
        nodes.append(_node(far, at.eight_points(seam)))
        edges += [
            _edge(away, "crossing", far, seam - _SEAM - starts[away])
            | _shape(at.eight_points(np.linspace(begin, seam, 40)))
            | {"priority": 2 - loop},
            _edge(back, far, "crossing", at.EIGHT_VIEW)
            | _shape(at.eight_points(np.linspace(seam, line + at.CROSSING / 2, 40)))
            | {"priority": 1 + loop},
        ]
        links += [
            _link(away, back) | {"length": _SEAM},
            _link(back, f"away{1 - loop}") | {"length": at.CROSSING, "visibility": at.EIGHT_LENGTH},
        ]
    return Network(netconvert(nodes, edges, links, [_FULL_SPEED_TURNS]), starts)


def merge() -> Network:
    after = at.MERGE_LINE + at.MERGE_JUNCTION
    nodes = [
        _node("highway", at.merge_points(0, at.HIGHWAY)),
        _node("ramp", at.merge_points(at.MERGE_STARTS[at.RAMP], at.RAMP)),
        _node("merge", np.zeros(2)) | {"type": "priority", "radius": 10},
        _node("exit", at.merge_points(at.MERGE_END, at.HIGHWAY)),
    ]
    edges = [
        _edge("highway", "highway", "merge", at.MERGE_LINE) | {"priority": 2},
        _edge("ramp", "ramp", "merge", at.RAMP_LENGTH) | {"priority": 1},
        _edge("exit", "merge", "exit", at.MERGE_END - after) | {"priority": 2},
    ]
    links = [_link(edge, "exit") | {"length": at.MERGE_JUNCTION} for edge in ("highway", "ramp")]
    path = netconvert(nodes, edges, links, [_FULL_SPEED_TURNS])
    return Network(path, {"highway": 0.0, "exit": after})


def bottleneck() -> Network:
    ends = np.cumsum([0, *(length for length, _ in at.BOTTLENECK)])
    nodes = [_node(f"n{k}", np.array([x, 0])) for k, x in enumerate(ends)]
    edges = [
        _edge(f"e{k}", f"n{k}", f"n{k + 1}", length)
        | {"numLanes": lanes, "speed": at.BOTTLENECK_SPEED_LIMIT}
        for k, (length, lanes) in enumerate(at.BOTTLENECK)
    ]
    links = []
    for k, ((_, lanes), (_, fewer)) in enumerate(pairwise(at.BOTTLENECK)):
        if fewer < lanes:
            nodes[k + 1] |= {"type": "zipper", "radius": 20}
        links += [_link(f"e{k}", f"e{k + 1}", lane, lane * fewer // lanes) for lane in range(lanes)]
    path = netconvert(nodes, edges, links, [_FULL_SPEED_TURNS])
    return Network(path, {f"e{k}": float(x) for k, x in enumerate(ends[:-1])})


def _track_scenario(network: Network, scene: RoadScene, lap: Lap) -> RoadScenario:
    edges, starts = list(network.starts), list(network.starts.values())
    laps = int(scene.seconds * at.SPEED_LIMIT / lap.length) + 2
    vehicles = []
    for number, along in enumerate(lap.position % lap.length):
        first = int(np.searchsorted(starts, along, "right")) - 1
        route = element("route", {"edges": " ".join((edges * laps)[first:])})
        attributes = {"id": number, "type": "human", "depart": 0, "insertionChecks": "none"}
        attributes |= {"departPos": along - starts[first], "departSpeed": 0}
        vehicles.append(element("vehicle", attributes, [route]))
    return RoadScenario(*network, document("routes", _types(scene.rules) + vehicles), lap)


def _open_scenario(
    network: Network,
    rules: Rules,
    entries: list[tuple[str, int, float]],
    limit: float,
    demand: Demand,
) -> RoadScenario:
    """An entry is a route, a lane and a speed, for each of the demand's lanes."""
    vehicles = []
    for number, (due, entry, top_speed) in enumerate(
        zip(demand.due, demand.lane, demand.top_speed, strict=True)
    ):
        edges, lane, speed = entries[entry]
        attributes = {"id": number, "type": "human", "depart": f"{due:.3f}", "departLane": lane}
        attributes |= {"departSpeed": speed, "speedFactor": top_speed / limit}
        vehicles.append(element("vehicle", attributes, [element("route", {"edges": edges})]))
    types = _types(rules, impatience=at.IMPATIENCE)
    return RoadScenario(*network, document("routes", types + vehicles), demand)


def _types(rules: Rules, **more: float) -> list[Element]:
    return [
        element("vType", {"id": name, **driver.vehicle_type(rules.step), **more})
        for name, driver in (("human", rules.human), (AUTOMATED, rules.guard))
    ]


def _node(name: str, point: Floats) -> dict[str, object]:
    return {"id": name, "x": f"{point[0]:.2f}", "y": f"{point[1]:.2f}"}


def _edge(name: str, start: str, end: str, length: float) -> dict[str, object]:
    ends = {"id": name, "from": start, "to": end}
    return {**ends, "length": length, "speed": at.SPEED_LIMIT, "spreadType": "center"}


def _shape(points: Floats) -> dict[str, object]:
    return {"shape": " ".join(f"{x:.2f},{y:.2f}" for x, y in points)}


def _link(start: str, end: str, lane: int = 0, next_lane: int = 0) -> dict[str, object]:
    return {"from": start, "to": end, "fromLane": lane, "toLane": next_lane}
