"""What SUMO makes of a user's scenario, asked inside a worker before any episode."""

from typing import Any

from libsumo import simulation, trafficlight, vehicle

from orchestrator_traffic.lights.control.programs import Phase, running_order
from orchestrator_traffic.lights.network.messages import Junction, Survey

_RAILWAY = (1, 2)
"""SUMO's types for rail signals and level crossings."""
_STATIC, _ACTUATED = 0, 3


def survey() -> Survey:
    """Of the simulation that has just been loaded."""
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
                trafficlight.getRedYellowGreenState(name),
                {
                    index
                    for index, link in enumerate(links)
                    if link and all(x[0][0] == ":" == x[1][0] for x in link)
                },
                [[lanes[1] for lanes in link] for link in links],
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
