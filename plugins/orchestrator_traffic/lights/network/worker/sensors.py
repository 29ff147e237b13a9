"""Reads the `sightings` of a running simulation."""

from collections.abc import Iterator, Sequence

import numpy as np
from libsumo import lane, person, trafficlight, vehicle

from orchestrator_traffic.lights.control.readings import HALTING_SPEED, SLOW_SPEED
from orchestrator_traffic.lights.control.sightings import COLUMNS
from orchestrator_traffic.lights.network.messages import Sight
from orchestrator_traffic.simulation.arrays import Floats

_NO_NEXT = (-1, 0, 0.0)
_ROOM_M = 13.0
"""A vehicle that stands nearer to the junction behind it leaves no room for another."""
_LEAST_SHARE = 0.02
_CRAWL, _PATIENCE_SECONDS = 2.0, 20.0
_Way = tuple[float, int, int, float]
"""The metres from a lane's start to a stop line, its light and link, and the share that goes."""


class Sensors:
    def __init__(self, lights: Sequence[str], sight: Sight) -> None:
        self._sight, self._numbers = sight, {name: number for number, name in enumerate(lights)}
        links = [
            (lanes, (number, index))
            for number, name in enumerate(lights)
            for index, link in enumerate(trafficlight.getControlledLinks(name))
            for lanes in link
        ]
        self._links = {(start, end): link for (start, end, _), link in links}
        self._vias = {via: link for (*_, via), link in links if via}
        """The lanes inside the junctions, and their links."""
        self._crossings = {
            lane.getEdgeID(end): link for (_, end), link in self._links.items() if end[0] == ":"
        }
        junctions = {via.rsplit("_", 2)[0] for via in self._vias}
        self._inside = {
            x for x in lane.getIDList() if x[0] == ":" and x.rsplit("_", 2)[0] in junctions
        }
        self._exits = {end for _, end in self._links}
        self._ways: dict[str, list[_Way]] = {}

    def read(self, names: Sequence[str]) -> tuple[Floats, dict[str, int]]:
        """The sightings, and the light that each vehicle is heading for."""
        numbers, (metres, has_routes, has_people) = self._numbers, self._sight
        rows: list[tuple[float, ...]] = []
        heading_for: dict[str, int] = {}
        lanes: dict[object, int] = {}
        for name in names:
            ahead = [x for x in vehicle.getNextTLS(name) if x[0] in numbers]
            if ahead:
                heading_for[name] = light = numbers[ahead[0][0]]
            if has_routes and (not ahead or ahead[0][2] > metres):
                continue
            speed, waited = vehicle.getSpeed(name), 0.0
            if speed < HALTING_SPEED:
                if vehicle.isStopped(name):
                    continue
                waited = vehicle.getWaitingTime(name)
            place, motion = vehicle.getLaneID(name), (speed, vehicle.getAllowedSpeed(name), waited)
            if has_routes:
                after = (numbers[ahead[1][0]], *ahead[1][1:3]) if len(ahead) > 1 else _NO_NEXT
                number, inside = lanes.setdefault((place, light), len(lanes)), place in self._inside
                if place in self._exits and speed < SLOW_SPEED:
                    inside = vehicle.getLanePosition(name) < _ROOM_M
                rows.append(
                    (ahead[0][2], light, ahead[0][1], number, *motion, 1, 0, inside, *after)
                )
                continue
            position = vehicle.getLanePosition(name)
            for along, light, link, share in self._ways_from(place):
                if along - position <= metres:
                    number = lanes.setdefault((place, light), len(lanes))
                    rows.append(
                        (along - position, light, link, number, *motion, share, 0, 0, *_NO_NEXT)
                    )
        for name in person.getIDList() if has_people else ():
            waited = person.getWaitingTime(name)
            if waited and (crossing := self._crossings.get(person.getNextEdge(name))):
                number = lanes.setdefault(crossing, len(lanes))
                rows.append((0, *crossing, number, 0, 1, waited, 1, 1, 0, *_NO_NEXT))
        rows.sort()
        return np.array(rows, np.float64).reshape(-1, COLUMNS), heading_for

    def crawling(self) -> list[tuple[int, int]]:
        """The light and link of each slow vehicle inside a junction. One that has stood for long is
        left out, as no green will help it."""
        return [
            link
            for via, link in self._vias.items()
            for name in lane.getLastStepVehicleIDs(via)
            if vehicle.getSpeed(name) < _CRAWL and vehicle.getWaitingTime(name) < _PATIENCE_SECONDS
        ]

    def _ways_from(self, name: str) -> list[_Way]:
        if name not in self._ways:
            self._ways[name] = [*self._follow(name, lane.getLength(name), 1.0)] if name else []
        return self._ways[name]

    def _follow(self, name: str, metres: float, share: float, beyond: float = 0) -> Iterator[_Way]:
        """Traffic is taken to divide evenly at each fork, and not to turn round."""
        links = lane.getLinks(name)
        links = [x for x in links if x[6] != "t"] or links
        for end, _, _, _, via, *_ in links:
            part = share / len(links)
            if (name, end) in self._links:
                yield metres, *self._links[name, end], part
            elif beyond < self._sight.metres and part >= _LEAST_SHARE:
                length = max(lane.getLength(via or end), 1.0)
                yield from self._follow(via or end, metres + length, part, beyond + length)
