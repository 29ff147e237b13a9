"""The grid on `simulator=sumo`: its network, and a worker for each scene."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_traffic.simulation.arrays import Floats, Ints
from orchestrator_traffic.simulation.driver import AUTOMATED
from orchestrator_traffic.simulation.grid_layout import (
    BLOCK_M,
    DRIVER,
    LANE_M,
    STOP_LINE_M,
    SUBSTEPS,
    GridTraffic,
    Streets,
    centre_line,
    edge_name,
)
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.simulation.signals import Signals
from orchestrator_traffic.simulation.simulator import GridEngine
from orchestrator_traffic.sumo.copies import SumoCopies
from orchestrator_traffic.sumo.files import cached_file, netconvert
from orchestrator_traffic.sumo.markup import document, element

_WORKER = "orchestrator_traffic.sumo.worker.grid:GridWorker"
_TOTALS = ("collisions", "fuel_g", "co2_g")


def build_network(streets: Streets) -> Path:
    size = streets.size
    nodes: list[dict[str, object]] = [
        {"id": light, "x": light % size * BLOCK_M, "y": light // size * BLOCK_M}
        | {"type": "traffic_light", "radius": round(STOP_LINE_M - LANE_M, 3)}
        for light in range(size * size)
    ]
    edges, connections = [], []
    for corridor, lights in enumerate(streets.lights.tolist()):
        stops = [f"in{corridor}", *lights, f"out{corridor}"]
        ends = centre_line(size, np.full(2, corridor), np.array([0.0, streets.length]))
        for name, (x, y) in zip((stops[0], stops[-1]), ends.tolist(), strict=True):
            nodes.append({"id": name, "x": x, "y": y})
        for block in range(size + 1):
            name, start, end = edge_name(corridor, block), stops[block], stops[block + 1]
            edges.append({"id": name, "from": start, "to": end, "speed": DRIVER.top_speed})
            if block:
                connections.append({"from": edge_name(corridor, block - 1), "to": name})
    return netconvert(nodes, edges, connections)


def _routes(streets: Streets) -> Path:
    human = DRIVER.vehicle_type(1 / SUBSTEPS)
    # This model's limit on a commanded speed is `following.safe_speed`.
    connected = human | {"carFollowModel": "KraussOrig1", "sigma": 0}
    del connected["delta"], connected["stepping"]
    items = [
        element("vType", {"id": "human"} | human),
        element("vType", {"id": AUTOMATED} | connected),
    ]
    for corridor in range(len(streets.lights)):
        edges = " ".join(edge_name(corridor, block) for block in range(streets.size + 1))
        items.append(element("route", {"id": corridor, "edges": edges}))
    return cached_file(document("routes", items), ".rou.xml")


def sumo_arguments(streets: Streets) -> list[str]:
    return [
        f"--net-file={build_network(streets)}",
        f"--route-files={_routes(streets)}",
        "--insertion-checks=none",  # `accounts.admit` has made them
        "--time-to-teleport=-1",
        "--collision.action=warn",
        "--collision.check-junctions=true",
        "--collision.mingap-factor=0",
    ]


class SumoGrid(GridEngine):
    def __init__(
        self, streets: Streets, copies: int, is_recorded: bool, timeout_seconds: float
    ) -> None:
        self._length, arguments = (
            streets.length,
            (sumo_arguments(streets), streets.size, is_recorded),
        )
        self._copies = SumoCopies(_WORKER, arguments, copies, timeout_seconds)
        self._totals = np.zeros((copies, len(_TOTALS)))

    def restart(self, traffic: GridTraffic, scenes: Ints, seeds: Sequence[int]) -> None:
        self._totals[scenes] = 0.0
        requests = {scene: [seed] for scene, seed in zip(scenes, seeds, strict=True)}
        self._copies.ask("start", requests)
        traffic.running[scenes] = ~self._copies.failed[scenes]

    def advance(self, traffic: GridTraffic, signals: Signals) -> None:
        capacity, shown = traffic.due.shape[2], 2 * signals.phase + (signals.age < 0)
        numbers, requests = np.arange(capacity), {}
        for scene in np.flatnonzero(traffic.running).tolist():
            entered = traffic.entered[scene]
            on_road = (numbers >= traffic.left[scene, :, None]) & (numbers < entered[:, None])
            moved = np.flatnonzero(on_road)
            connected, speed = traffic.connected[scene].ravel(), traffic.speed[scene].ravel()
            steered = moved[connected[moved]]
            wanted = np.maximum(speed[steered] + traffic.throttle[scene].ravel()[steered], 0.0)
            corridors = np.flatnonzero(traffic.entering[scene])
            new = corridors * capacity + entered[corridors]
            entering = _rows(new, corridors, speed[new], connected[new])
            requests[scene] = (
                shown[scene].tolist(),
                entering,
                _rows(steered, wanted),
                moved.tolist(),
            )
        for scene, answer in self._copies.ask("step", requests).items():
            if answer is None:
                traffic.running[scene] = False
                continue
            vehicles, self._totals[scene] = answer
            position, speed = traffic.position[scene].ravel(), traffic.speed[scene].ravel()
            for vehicle, seen in zip(requests[scene][-1], vehicles, strict=True):
                position[vehicle], speed[vehicle] = seen or (self._length, speed[vehicle])

    def totals(self) -> dict[str, Floats]:
        return dict(zip(_TOTALS, self._totals.T.copy(), strict=True))

    def recording(self) -> Recording | None:
        return self._copies.recording()

    def close(self) -> None:
        self._copies.close()


def _rows(*columns: NDArray[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*(column.tolist() for column in columns), strict=True))
