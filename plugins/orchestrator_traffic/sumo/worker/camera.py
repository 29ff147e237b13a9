"""Records any running simulation, from inside the worker."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from libsumo import lane, simulation, trafficlight, vehicle

from orchestrator_traffic.simulation.driver import AUTOMATED
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.export import Journey, Sighting, scenario


class Camera:
    """Make it after `load`, and call `capture` every `frame_seconds` of the simulation.

    `corridor` gives the edges that the space-time diagram follows, each with the distance at which
    it begins. A vehicle inside a junction counts as being on the edge that it came from.
    """

    def __init__(
        self, frame_seconds: float, corridor: Mapping[str, float], warm_up_seconds: float = 0.0
    ) -> None:
        self._corridor = corridor
        self._links = {
            light: trafficlight.getControlledLinks(light) for light in trafficlight.getIDList()
        }
        # A lane has a link for each turn, and the picture shows the light of its straightest.
        self._shown: dict[str, tuple[str, int]] = {}
        for light, links in self._links.items():
            for index, ((start, end, _), *_) in ((i, x) for i, x in enumerate(links) if x):
                is_straight = any(x[0] == end and x[6] == "s" for x in lane.getLinks(start))
                if not start.startswith(":") and (is_straight or start not in self._shown):
                    self._shown[start] = light, index
        signals = [
            (*lane.getShape(name)[-1], self._along(lane.getEdgeID(name), lane.getLength(name)))
            for name in self._shown
        ]
        self._recording = Recording(
            frame_seconds,
            [np.array(lane.getShape(name)) for name in lane.getIDList()],
            np.array(signals).reshape(-1, 3),
            warm_up_seconds,
        )
        self._journeys: dict[str, Journey] = {}
        self._anchors: dict[str, float] = {}
        self._times: list[float] = []
        self._states: dict[str, list[str]] = {light: [] for light in self._links}

    def capture(self) -> None:
        self._times.append(now := simulation.getTime())
        rows = []
        for name in sorted(vehicle.getIDList(), key=lambda name: (len(name), name)):
            if not (lane_name := vehicle.getLaneID(name)):  # parked off the road
                continue
            if name not in self._journeys:
                length, kind = vehicle.getLength(name), vehicle.getVehicleClass(name)
                self._journeys[name] = Journey(len(self._journeys), length, kind)
            journey, position = self._journeys[name], vehicle.getLanePosition(name)
            journey.automated = vehicle.getTypeID(name).partition("@")[0] == AUTOMATED
            speed, driven = vehicle.getSpeed(name), vehicle.getDistance(name)
            if not lane_name.startswith(":"):
                self._anchors[name] = self._along(vehicle.getRoadID(name), position) - driven
                index = vehicle.getRouteIndex(name)
                if not journey.sightings or index != journey.sightings[-1].route_index:
                    journey.route = vehicle.getRoute(name)
                journey.sightings.append(Sighting(now, index, lane_name, position, speed))
            along = self._anchors.get(name, math.nan) + driven
            rows.append(
                (journey.number, journey.automated, *vehicle.getPosition(name), speed, along)
            )
        for light, states in self._states.items():
            states.append(trafficlight.getRedYellowGreenState(light))
        lights = "".join(self._states[light][-1][index] for light, index in self._shown.values())
        numbers, automated, x, y, speeds, along = np.array(rows).reshape(-1, 6).T
        self._recording.add(numbers, automated, x, y, speeds, along, lights)

    def recording(self) -> Recording:
        if self._times:
            network = Path(simulation.getOption("net-file"))
            self._recording.scenario = scenario(
                network, simulation.getDeltaT(), self._times, self._journeys, self._states
            )
        return self._recording

    def _along(self, edge: str, position: float) -> float:
        return self._corridor.get(edge, math.nan) + position
