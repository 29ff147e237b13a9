"""What SUMO makes of a user's scenario, asked inside a worker before any episode."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from libsumo import lane, simulation, trafficlight, vehicle

from orchestrator_traffic.lights.control.programs import Phase, running_order
from orchestrator_traffic.lights.network.messages import Drawing, Junction, Survey

_RAILWAY = (1, 2)
"""SUMO's types for rail signals and level crossings."""
_STATIC, _ACTUATED = 0, 3


def survey() -> Survey:
    """The lights and the times of the simulation that has just been loaded."""
    junctions = {}
    for name in trafficlight.getIDList():
        running = trafficlight.getProgram(name)
        for logic in trafficlight.getAllProgramLogics(name):
            if logic.programID != running or logic.type in _RAILWAY:
                continue
            links = trafficlight.getControlledLinks(name)
            junctions[name] = Junction(
                _program(logic),
                running,
                float(trafficlight.getParameter(name, "offset") or 0),
                trafficlight.getRedYellowGreenState(name),
                {
                    index
                    for index, link in enumerate(links)
                    if link and all(x[0][0] == ":" == x[1][0] for x in link)
                },
                [link[0][0] if link else "" for link in links],
            )
    begin, end = simulation.getTime(), simulation.getEndTime()
    return Survey(
        junctions,
        simulation.getDeltaT(),
        begin,
        end if end > begin else None,
        simulation.getScale(),
        vehicle.getIDCount(),
    )


def drawing() -> Drawing:
    edges = {lane.getEdgeID(x): [*lane.getShape(x)] for x in lane.getIDList() if x[0] != ":"}
    lights = {}
    for name in trafficlight.getIDList():
        if ends := [lane.getShape(x)[-1] for x in trafficlight.getControlledLanes(name)]:
            x, y = np.mean(ends, 0).tolist()
            lights[name] = x, y
    return Drawing(edges, lights)


def corridor(lights: Iterable[str]) -> dict[str, float]:
    """For the space-time diagram: the straight run of edges that passes the most lights."""
    approaches = Counter(x for name in lights for x in trafficlight.getControlledLanes(name))
    runs = []
    for name in approaches:
        starts: dict[str, float] = {}
        metres, passed = 0.0, 0
        while (edge := lane.getEdgeID(name)) not in starts and not name.startswith(":"):
            starts[edge], passed = metres, passed + (name in approaches)
            link = next((x for x in lane.getLinks(name) if x[6] == "s"), None)
            if link is None:
                break
            metres += lane.getLength(name) + (lane.getLength(link[4]) if link[4] else 0.0)
            name = link[0]
        runs.append((passed, metres, starts))
    return max(runs, key=lambda run: run[:2])[2]


def _program(logic: Any) -> list[Phase]:
    phases = [
        Phase(
            x.state,
            # Where it is not fixed-time, a phase lasts its `minDur` whatever `duration` says.
            x.duration if logic.type == _STATIC else max(x.duration, x.minDur),
            (x.minDur, x.maxDur) if x.minDur < x.maxDur else None,
        )
        for x in logic.phases
    ]
    # A fixed-time program always takes the first of `next`, and the other kinds ignore it.
    choices = {_STATIC: 1, _ACTUATED: len(phases)}.get(logic.type, 0)
    return running_order(phases, [[i for i in x.next[:choices] if i >= 0] for x in logic.phases])
