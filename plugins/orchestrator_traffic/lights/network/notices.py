"""Tells the user what was read from a scenario and what SUMO warns of, each thing once."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator_traffic.lights.control.programs import Green
from orchestrator_traffic.lights.network.contents import Demand
from orchestrator_traffic.lights.network.inputs import Bundle
from orchestrator_traffic.lights.network.messages import Survey

log = logging.getLogger(__name__)
_MAX_LIGHTS = 25
_PARTICULARS = re.compile(r"'[^']*'|-?\d[\d.,:e+-]*")
"""The names and numbers in a warning. What remains is its kind."""

_shown: set[str] = set()


@dataclass
class Notices:
    said: set[str]
    """What has been logged. A task and its copies share it, as a command loads a scenario often."""
    is_for_a_run: bool
    """Whether this is a run's copy of the scenario. Notices that were shown for the user's own
    files then go to the run's log, but not to the screen again."""

    def say(self, text: str, level: int = logging.WARNING, kind: str | None = None) -> None:
        kind = kind or text
        if kind not in self.said:
            is_repeat = self.is_for_a_run and kind in _shown
            log.log(level, "%s", text, extra={"on_screen": not is_repeat})
            self.said.add(kind)
            _shown.add(kind)

    def from_sumo(self, warnings: Iterable[str]) -> None:
        """Log the first of SUMO's warnings of each kind."""
        kinds: dict[str, list[str]] = {}
        for warning in dict.fromkeys(warnings):
            kinds.setdefault(_PARTICULARS.sub("_", warning), []).append(warning)
        for kind, (first, *others) in kinds.items():
            more = f" (and {len(others):,} more of this kind)" if others else ""
            self.say(f"SUMO says: {first[:500]}{more}", kind=kind)

    def of_episodes(self, dropped: float, stranded: float) -> None:
        if dropped:
            self.say(
                f"In an episode, SUMO dropped {dropped:,.0f} of the vehicles before they entered "
                "or on their way. See the metric `dropped`.",
                kind="dropped",
            )
        if stranded:
            self.say(
                f"In an episode, {stranded:,.0f} of the vehicles set off on a route that is not "
                "connected. Such a vehicle blocks its lane, as nothing is teleported. Take "
                "ignore-route-errors out of the config, and SUMO names the route to mend.",
                kind="stranded",
            )


def summary(
    survey: Survey, lights: Mapping[str, Sequence[Green]], seconds: int, demand: Demand
) -> str:
    others = [name for name in survey.junctions if name not in lights]
    alone = f"; left to their own programs: {_some(others)}" if others else ""
    lines = [f"lights        {len(lights):,} controlled{alone}"]
    for name, greens in [*lights.items()][:_MAX_LIGHTS]:
        planned = ", ".join(f"{green.phase.seconds:g}" for green in greens)
        changes = ", ".join(f"{sum(step.seconds for step in x.change):g}" for x in greens)
        lines.append(
            f"  {name:11} {len(greens)} greens of {planned} s, with changes of {changes} s"
        )
    if len(lights) > _MAX_LIGHTS:
        lines.append(f"  and {len(lights) - _MAX_LIGHTS:,} more: name one in env.lights to see it")
    lines.append(f"time          {survey.begin:,.10g} to {survey.begin + seconds:,.10g} s")
    vehicles = f"{_count(demand.during, demand)} due in this time"
    if survey.scale != 1:
        vehicles += f", with SUMO's scale of {survey.scale:g}"
    if survey.on_the_road:
        vehicles += f", and {survey.on_the_road:,} on the road at its start"
    outside = [
        f"{_count(count, demand)} {when} it"
        for count, when in ((demand.before, "before"), (demand.after, "after"))
        if round(count)
    ]
    if outside:
        vehicles += f". Not sent: {' and '.join(outside)} (see env.begin and env.seconds)"
    return "\n".join([*lines, f"vehicles      {vehicles}"])


def left_out(options: Sequence[str], bundle: Bundle) -> Iterator[str]:
    if settings := [*dict.fromkeys([*options, *bundle.ignored])]:
        yield f"These SUMO settings are left out: {', '.join(settings)}."
    if bundle.silenced:
        yield f"These SUMO outputs are not written: {_some(bundle.silenced)}."


def cautions(bundle: Bundle, demand: Demand) -> Iterator[str]:
    """What SUMO itself would pass over in silence."""
    contents = bundle.contents
    if contents.unsorted:
        yield (
            f"{_some(contents.unsorted)}: the departures are not sorted by time, so plain SUMO "
            "skips some. Here all are driven. To compare, give sumo --route-steps 0."
        )
    if contents.unknown:
        yield (
            f"SUMO skips elements that it does not know in a route file: {_tally(contents.unknown)}"
            ". Check their spelling, or move them to an additional file."
        )
    if round(demand.triggered):
        yield (
            f"{_count(demand.triggered, demand)} more vehicles have no time of departure, and wait "
            "for a passenger or a load. They count only if they set off."
        )
    for tag in sorted(contents.removers):
        yield (
            f"A <{tag}> can take vehicles off the road, and what they would have lost later is "
            "not in `delay`. The metric `dropped` counts them."
        )
    if contents.has_jumps:
        yield (
            "A <stop> has `jump`, which moves its vehicle past any light and queue on the way. "
            "That counts as a teleport, and its time is not in `delay`."
        )
    if contents.ends_routes:
        yield (
            "A <rerouter> has `terminateRoute`. Its vehicles count as arrived there, and what they "
            "would have lost later is not in `delay`."
        )
    if contents.has_people:
        yield (
            "The files have people. `delay` is the vehicles' alone, and `pedestrian_wait` is the "
            "waiting of those on foot."
        )
    if bundle.unscheduled:
        yield (
            f"A <WAUT> changes the program of {_some(sorted(bundle.unscheduled))} by the time of "
            "day. Only own_program follows it: controllers keep to the program of the start."
        )


def _count(vehicles: float, demand: Demand) -> str:
    return f"{'' if demand.is_exact else 'about '}{vehicles:,.0f}"


def _tally(tags: Counter[str]) -> str:
    return _some(f"{count:,} <{tag}>" for tag, count in tags.most_common())


def _some(names: Iterable[str]) -> str:
    distinct = [*dict.fromkeys(names)]
    return ", ".join(distinct[:5]) + (f" and {len(distinct) - 5:,} more" if distinct[5:] else "")
