"""Plain SUMO files that play a recorded episode again, with no program to steer them.

Each vehicle departs where it was first seen, and waypoints hold it to its recorded pace. Each light
runs a fixed program of its recorded states.
"""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from orchestrator_traffic.sumo.markup import document, element

_SHORTEST_WAYPOINT = 2.5
_LONGEST_CREEP = 2.0
_HASTE = 1.1
"""A factor on speeds, to make up lost time. A waypoint's `until` prevents arriving early."""


class Sighting(NamedTuple):
    """A vehicle on a lane outside the junctions."""

    time: float
    route_index: int
    lane: str
    position: float
    speed: float


@dataclass
class Journey:
    number: int
    length: float
    vehicle_class: str
    automated: bool = False
    route: Sequence[str] = ()
    sightings: list[Sighting] = field(default_factory=list)


def scenario(
    network: Path,
    step: float,
    times: Sequence[float],
    journeys: Mapping[str, Journey],
    lights: Mapping[str, Sequence[str]],
) -> dict[str, bytes]:
    """The content of each file, by suffix. The `.sumocfg` names the others."""
    seen = sorted(
        ((name, journey) for name, journey in journeys.items() if journey.sightings),
        key=lambda pair: pair[1].sightings[0].time,
    )
    types = {_type_name(journey): _vehicle_type(journey, step) for _, journey in seen}
    vehicles = [_vehicle(name, journey, step) for name, journey in seen]
    programs = [_program(light, states, times, step) for light, states in lights.items()]
    content = network.read_bytes()
    window = {"begin": max(0.0, times[0] - step), "end": times[-1], "step-length": step}
    return {
        ".net.xml": gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content,
        ".rou.xml": document("routes", [*types.values(), *vehicles]).encode(),
        ".add.xml": document("additional", programs).encode(),
        ".sumocfg": _configuration(window).encode(),
    }


def _configuration(window: Mapping[str, float]) -> str:
    """`STEM` stands for the name that the files are given."""
    options = {
        "net-file": "STEM.net.xml",
        "route-files": "STEM.rou.xml",
        "additional-files": "STEM.add.xml",
        **{key: round(value, 3) for key, value in window.items()},
        "xml-validation": "never",
        "time-to-teleport": -1,
        "collision.action": "none",
        "no-warnings": "true",
    }
    return document("configuration", (element(k, {"value": v}) for k, v in options.items()))


def _type_name(journey: Journey) -> str:
    kind = "automated" if journey.automated else "human"
    return f"{kind}_{journey.vehicle_class}_{journey.length:g}"


def _vehicle_type(journey: Journey, step: float) -> Element:
    """A type that brakes and accelerates hard and yields to nobody, to keep to its waypoints."""
    nimble = {"accel": 20, "decel": 20, "emergencyDecel": 20, "sigma": 0, "speedDev": 0}
    return element(
        "vType",
        {
            "id": _type_name(journey),
            "vClass": journey.vehicle_class,
            "length": journey.length,
            "color": "red" if journey.automated else "white",
            "tau": step,
            "minGap": 0.2,
            "lcSpeedGain": 0,
            "lcKeepRight": 0,
            "jmDriveAfterYellowTime": 10,
            "jmDriveAfterRedTime": 999,  # a late vehicle must not wait for a whole cycle
            "speedFactor": 1.5,
            "jmIgnoreFoeProb": 1,
            "jmIgnoreFoeSpeed": 100,
            "jmIgnoreJunctionFoeProb": 1,
            **nimble,
        },
    )


def _vehicle(name: str, journey: Journey, step: float) -> Element:
    first = journey.sightings[0]
    attributes = {
        "id": name,
        "type": _type_name(journey),
        "depart": f"{first.time - step:.3f}",
        "departLane": first.lane.rpartition("_")[2],
        "departPos": f"{first.position:.2f}",
        "departSpeed": f"{first.speed:.2f}",
        "insertionChecks": "none",
    }
    route = element("route", {"edges": " ".join(journey.route[first.route_index :])})
    return element("vehicle", attributes, [route, *_waypoints(journey.sightings, step)])


def _waypoints(sightings: Sequence[Sighting], step: float) -> Iterator[Element]:
    for _, group in groupby(sightings, lambda sighting: sighting.route_index):
        start, *rest = group
        for end in rest:
            metres = end.position - start.position
            if metres >= _SHORTEST_WAYPOINT:
                attributes = {
                    "lane": end.lane,
                    "startPos": f"{start.position:.2f}",
                    "endPos": f"{end.position:.2f}",
                    "speed": f"{_HASTE * metres / (end.time - start.time):.3f}",
                    "until": f"{end.time - step:.3f}",
                }
                yield element("stop", attributes)
                start = end
        # What is left of the edge is a wait at its end, or at the episode's.
        if rest and rest[-1].time - start.time > _LONGEST_CREEP:
            place = {
                "lane": rest[-1].lane,
                "endPos": f"{max(rest[-1].position, start.position + 0.3):.2f}",
            }
            until = f"{rest[-1].time - step:.3f}"
            yield element("stop", place | {"friendlyPos": "true", "until": until})


def _program(light: str, states: Sequence[str], times: Sequence[float], step: float) -> Element:
    """A frame's state held during the time before it, so each phase ends at a frame's time."""
    phases, since = [], times[0] - step
    for state, group in groupby(zip(states, times, strict=True), lambda pair: pair[0]):
        until = [time for _, time in group][-1]
        phases.append(element("phase", {"duration": f"{until - since:.3f}", "state": state}))
        since = until
    attributes = {"id": light, "type": "static", "programID": "replay"}
    return element("tlLogic", attributes | {"offset": f"{times[0] - step:.3f}"}, phases)
