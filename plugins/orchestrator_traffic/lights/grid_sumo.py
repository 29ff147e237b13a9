"""The grid on `simulator=sumo`: its network, and a worker for each scene."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator_traffic.driver import AUTOMATED
from orchestrator_traffic.lights.grid_worker import GridWorker, edge_name
from orchestrator_traffic.lights.layout import (
    BLOCK_M,
    DRIVER,
    LANE_M,
    STOP_LINE_M,
    SUBSTEPS,
    Floats,
    Streets,
    Traffic,
    Whole,
    centre_line,
)
from orchestrator_traffic.lights.signals import Signals
from orchestrator_traffic.recording import Recording
from orchestrator_traffic.sumo.files import cached_file, netconvert
from orchestrator_traffic.sumo.markup import document, element
from orchestrator_traffic.sumo.process import SumoFailure, SumoProcess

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
            name = edge_name(corridor, block)
            edges.append(
                {
                    "id": name,
                    "from": stops[block],
                    "to": stops[block + 1],
                    "speed": DRIVER.top_speed,
                }
            )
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


class SumoGrid:
    def __init__(self, copies: int, streets: Streets, taped: bool, timeout_seconds: float) -> None:
        worker = GridWorker(sumo_arguments(streets), streets.size, taped)
        self._length = streets.length
        self._processes = [SumoProcess(worker, timeout_seconds) for _ in range(copies)]
        self._totals = np.zeros((copies, len(_TOTALS)))
        self._alive = np.zeros(copies, np.bool_)

    def restart(self, traffic: Traffic, scenes: Whole, seeds: Sequence[int]) -> None:
        self._totals[scenes], self._alive[scenes] = 0.0, True
        for scene, seed in zip(scenes, seeds, strict=True):
            self._processes[scene].send("start", seed)
        for scene in scenes:
            try:
                self._processes[scene].receive()
            except SumoFailure:
                traffic.running[scene] = self._alive[scene] = False

    def advance(self, traffic: Traffic, signals: Signals) -> None:
        scenes, capacity = np.flatnonzero(traffic.running), traffic.due.shape[2]
        numbers, shown = np.arange(capacity), 2 * signals.phase + (signals.age < 0)
        moved = {}
        for scene in scenes:
            entered = traffic.entered[scene]
            on_road = (numbers >= traffic.left[scene, :, None]) & (numbers < entered[:, None])
            moved[scene] = np.flatnonzero(on_road)
            connected, speed = traffic.connected[scene].ravel(), traffic.speed[scene].ravel()
            steered = moved[scene][connected[moved[scene]]]
            wanted = np.maximum(speed[steered] + traffic.throttle[scene].ravel()[steered], 0.0)
            corridors = np.flatnonzero(traffic.entering[scene])
            new = corridors * capacity + entered[corridors]
            self._processes[scene].send(
                "step",
                shown[scene].tolist(),
                list(
                    zip(
                        *(x.tolist() for x in (new, corridors, speed[new], connected[new])),
                        strict=True,
                    )
                ),
                list(zip(steered.tolist(), wanted.tolist(), strict=True)),
                moved[scene].tolist(),
            )
        for scene in scenes:
            try:
                vehicles, self._totals[scene] = self._processes[scene].receive()
            except SumoFailure:
                traffic.running[scene] = self._alive[scene] = False
                continue
            position, speed = traffic.position[scene].ravel(), traffic.speed[scene].ravel()
            for vehicle, seen in zip(moved[scene].tolist(), vehicles, strict=True):
                position[vehicle], speed[vehicle] = seen or (self._length, speed[vehicle])

    def totals(self) -> dict[str, Floats]:
        return dict(zip(_TOTALS, self._totals.T.copy(), strict=True))

    def recording(self) -> Recording | None:
        recording: Recording | None = None
        if self._alive[0]:
            with suppress(SumoFailure):
                recording = self._processes[0].call("recording")
        return recording

    def close(self) -> None:
        for process in self._processes:
            process.close()
