"""Signal plans that plain SUMO runs, as files of `<tlLogic>`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from orchestrator_traffic.lights.control.programs import RANKS, Green
from orchestrator_traffic.lights.network.city import City
from orchestrator_traffic.lights.network.settings import NetworkSettings
from orchestrator_traffic.lights.network.signals import green_limits
from orchestrator_traffic.sumo.markup import document, element

_SATURATION = 0.5
"""Vehicles a second from one lane."""
_START_LOSS_SECONDS = 1.0
_MOST_LOAD = 0.85


class Plan(NamedTuple):
    """The lights keep the order of their greens and their changes."""

    kind: str = "static"
    """SUMO's type of program."""
    factor: float = 1.0
    """Multiplies the length of each green."""
    flows: Mapping[str, Sequence[float]] | None = None
    """Vehicles a second on each link, for Webster's greens in place of the program's."""
    gap: float = 3.0
    """An actuated green ends when no vehicle has come for this long."""
    longest: float = 45.0
    least_share: float = 0.0
    """An actuated green lasts at least this share of the program's."""

    def text(self, task: NetworkSettings, city: City) -> str:
        return document("additional", (self._program(task, city, name) for name in city.lights))

    def _program(self, task: NetworkSettings, city: City, name: str) -> Element:
        greens, junction = city.lights[name], city.survey.junctions[name]
        planned = [green.phase.seconds for green in greens]
        if self.flows:
            planned = _webster(greens, junction.entries, self.flows[name])
        parts = [element("param", {"key": "max-gap", "value": self.gap})] * (
            self.kind == "actuated"
        )
        for (phase, change), seconds in zip(greens, planned, strict=True):
            shortest, longest = green_limits(task, phase)
            # The program's own minimum holds in a plan, whatever `env.clearance` is.
            shortest = max(shortest, phase.limits[0] if phase.limits else 0)
            timing = {"duration": max(shortest, min(round(self.factor * seconds), longest))}
            if self.kind != "static":
                shortest = max(shortest, min(round(self.least_share * seconds), longest))
                timing |= {"minDur": shortest, "maxDur": max(shortest, min(self.longest, longest))}
            parts.append(_phase(phase.state, timing))
            parts += [_phase(step.state, {"duration": step.seconds}) for step in change]
        own = {"id": name, "type": self.kind, "programID": f"orchestrator_{self.kind}"}
        return element("tlLogic", own | {"offset": f"{junction.offset:g}"}, parts)


def _phase(state: str, timing: Mapping[str, float]) -> Element:
    return element("phase", {key: f"{x:g}" for key, x in timing.items()} | {"state": state})


def _webster(
    greens: Sequence[Green], entries: Sequence[str], flows: Sequence[float]
) -> list[float]:
    """Webster (1958): the cycle of least delay, shared out by the load of each green's busiest
    lane. A link's flow is divided among the greens that serve it best."""
    lanes: list[dict[str, float]] = [defaultdict(float) for _ in greens]
    for link, (lane, flow) in enumerate(zip(entries, flows, strict=False)):
        ranks = [RANKS.get(green.phase.state[link], 0) for green in greens]
        best = [index for index, rank in enumerate(ranks) if rank and rank == max(ranks)]
        for index in best:
            lanes[index][lane] += flow / len(best) / _SATURATION
    loads = [max(own.values(), default=0.0) for own in lanes]
    lost = sum(_START_LOSS_SECONDS + sum(x.seconds for x in green.change) for green in greens)
    cycle = (1.5 * lost + 5) / (1 - min(sum(loads), _MOST_LOAD))
    return [_START_LOSS_SECONDS + (cycle - lost) * load / (sum(loads) or 1) for load in loads]
