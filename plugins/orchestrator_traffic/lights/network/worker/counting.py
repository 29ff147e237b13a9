"""Counts vehicles, delay and queues at each approach and on each edge, once a second."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from libsumo import edge, lane, trafficlight, vehicle

from orchestrator_traffic.lights.network.messages import Approach, Count

_REACH_M = 300.0
"""How far before its stop line an approach begins, unless another light is in between."""
_AFTER_SECONDS = 10
"""For this long after the stop line, what a vehicle loses in speeding up counts too."""
_QUEUE_SPEED = 5 / 3.6
_Link = tuple[str, int]


class Counter:
    def __init__(self, lights: Sequence[str]) -> None:
        self._sizes = {name: len(trafficlight.getRedYellowGreenState(name)) for name in lights}
        self._approaches = {
            (name, index): (name, lane.getEdgeID(link[0][0]))
            for name in lights
            for index, link in enumerate(trafficlight.getControlledLinks(name))
            if link and link[0][0][0] != ":"
        }
        self._streets = {x: edge.getStreetName(x[1]) for x in self._approaches.values()}
        self._queues: dict[tuple[str, str], list[int]] = {x: [] for x in self._streets}
        self._lost_at = dict.fromkeys(self._streets, 0.0)
        self._came: dict[tuple[str, tuple[str, str]], _Link] = {}
        """By vehicle and approach, the link that it last meant to use."""
        self._latest: dict[str, tuple[tuple[str, str], int]] = {}
        """Each vehicle's approach, and the last second at which it was before the stop line."""
        self._lost = {name: vehicle.getTimeLoss(name) for name in vehicle.getIDList()}
        self._roads: dict[str, str] = {}
        self._edges: dict[str, list[float]] = defaultdict(lambda: [0, 0.0])
        self._second = 0

    def capture(self) -> None:
        self._second += 1
        queues = dict.fromkeys(self._streets, 0)
        for name in vehicle.getIDList():
            so_far = vehicle.getTimeLoss(name)
            lost = so_far - self._lost.get(name, -vehicle.getDepartDelay(name))
            self._lost[name] = so_far
            road = vehicle.getRoadID(name)
            if road and road[0] != ":" and road != self._roads.get(name):
                self._roads[name] = road
                self._edges[road][0] += 1
            if name in self._roads:
                self._edges[self._roads[name]][1] += lost
            ahead = (x for x in vehicle.getNextTLS(name) if x[:2] in self._approaches)
            if (light := next(ahead, None)) and light[2] <= _REACH_M:
                approach = self._approaches[light[:2]]
                self._came[name, approach], self._latest[name] = light[:2], (approach, self._second)
                is_slow = vehicle.getSpeed(name) < _QUEUE_SPEED
                queues[approach] += is_slow and not vehicle.isStopped(name)
            if name in self._latest and self._second - self._latest[name][1] <= _AFTER_SECONDS:
                self._lost_at[self._latest[name][0]] += lost
        for approach, queue in queues.items():
            self._queues[approach].append(queue)

    def count(self) -> Count:
        flows = {name: [0] * size for name, size in self._sizes.items()}
        vehicles = dict.fromkeys(self._streets, 0)
        for (_, approach), (light, link) in self._came.items():
            flows[light][link] += 1
            vehicles[approach] += 1
        approaches = [
            Approach(
                *x, street, vehicles[x], self._lost_at[x], np.bincount(self._queues[x]).tolist()
            )
            for x, street in self._streets.items()
        ]
        edges = {name: (int(count), lost) for name, (count, lost) in self._edges.items()}
        return Count(approaches, flows, edges)
