"""What a scenario's files hold that a running SUMO does not tell: all demand, and NEMA timings."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator_traffic.lights.control.nema import Nema, seconds_of
from orchestrator_traffic.lights.network.messages import Survey
from orchestrator_traffic.lights.network.xml_files import Attributes

_PEOPLE = {"person", "personFlow"}
_DEPARTING = {"vehicle", "trip", "flow", "container", "containerFlow", *_PEOPLE}
_IN_ROUTES = {
    *("route", "routeDistribution", "vType", "vTypeDistribution"),
    *("interval", "include", "param", "metadata", *_DEPARTING),
}
_REMOVERS = {"calibrator", "vaporizer"}
_DEFAULT_TYPE = "DEFAULT_VEHTYPE"
_DEFAULT_FLOW_SECONDS = 86_400
_TICK = 0.0005
"""Half of SUMO's millisecond, to compare times safely."""


class Demand(NamedTuple):
    """Numbers of vehicles, by when they are due. For a random flow it is the mean."""

    before: float
    during: float
    after: float
    triggered: float
    """Vehicles that wait for a passenger or a load, and so have no time of departure."""
    is_exact: bool


class _Series(NamedTuple):
    first: float
    spacing: float
    number: float
    is_random: bool = False

    def due_by(self, time: float) -> float:
        if time < self.first or not self.spacing:
            return self.number * (time >= self.first)
        gaps = (time - self.first) / self.spacing
        return min(self.number, gaps if self.is_random else math.floor(gaps) + 1)


@dataclass
class Contents:
    """Call `note` for each XML element. Values stay text until SUMO has accepted the files."""

    nema: dict[tuple[str, str], Nema] = field(default_factory=dict)
    """By light and program."""
    scheduled: set[str] = field(default_factory=set)
    """The lights whose program a `<WAUT>` changes with the time of day."""
    removers: set[str] = field(default_factory=set)
    """The tags of the elements that take vehicles off the road."""
    unknown: Counter[str] = field(default_factory=Counter)
    """Tags that mean nothing in a route file, which SUMO passes over in silence."""
    unsorted: list[str] = field(default_factory=list)
    """The names of the route files in which a departure follows a later one."""
    has_included_departures: bool = False
    """Whether an `<include>` brings departures into a route file, which may unsort it."""
    scales: dict[str, str] = field(default_factory=dict)
    """The factor on the demand of each vehicle type that has one."""
    has_people: bool = False
    has_jumps: bool = False
    ends_routes: bool = False
    """Whether a rerouter ends routes where it stands."""
    _departures: Counter[tuple[str, str]] = field(default_factory=Counter)
    _flows: list[Attributes] = field(default_factory=list)
    _interval: Attributes = field(default_factory=dict)
    _program: Nema | None = None
    _latest: dict[Path, float] = field(default_factory=dict)

    def note(self, tag: str, attributes: Attributes, ancestors: Sequence[str]) -> None:
        parent, get = ancestors[-1] if ancestors else "", attributes.get
        if parent == "routes" and tag not in _IN_ROUTES:
            self.unknown[tag] += 1
        elif tag in ("vehicle", "trip") and parent != "snapshot":
            self._departures[get("type", _DEFAULT_TYPE), get("depart", "")] += 1
        elif tag == "flow" and parent != "calibrator" and "id" in attributes:
            self._flows.append((self._interval if parent == "interval" else {}) | attributes)
        elif tag == "interval":
            self._interval = {key: attributes[key] for key in ("begin", "end") if key in attributes}
        elif tag == "vType" and "scale" in attributes:
            self.scales[get("id", "")] = attributes["scale"]
        elif tag == "tlLogic":
            # A program may be named again with no phases, to change its offset.
            key, is_nema = (get("id", ""), get("programID", "<unknown>")), get("type") == "NEMA"
            self._program = self.nema.setdefault(key, Nema([], {})) if is_nema else None
        elif tag == "phase" and self._program:
            self._program.phases.append(attributes)
        elif tag == "param" and parent == "tlLogic" and self._program:
            self._program.parameters[get("key", "")] = get("value", "")
        elif tag == "wautJunction":
            self.scheduled.add(get("junctionID", ""))
        elif tag in _REMOVERS:
            self.removers.add(tag)
        self.has_people |= tag in _PEOPLE
        self.has_jumps |= tag == "stop" and "jump" in attributes
        self.ends_routes |= tag == "destProbReroute" and get("id") == "terminateRoute"

    def note_order(
        self, tag: str, attributes: Attributes, ancestors: Sequence[str], chain: Sequence[Path]
    ) -> None:
        """Check that a route file's departures are sorted. `chain` is the includes that lead to the
        file, and ends with the file itself."""
        if tag not in _DEPARTING:
            return
        self.has_included_departures |= len(chain) > 1
        usual = self._interval.get("begin", "0") if "interval" in ancestors else "0"
        time = _departure(attributes.get("depart") or attributes.get("begin", usual), 0)
        if time >= self._latest.get(chain[-1], -math.inf):
            self._latest[chain[-1]] = time
        elif not math.isnan(time) and chain[-1].name not in self.unsorted:
            self.unsorted.append(chain[-1].name)

    def demand(self, survey: Survey, seconds: float) -> Demand:
        """The vehicles that are due before, during and after an episode of this length."""
        before = during = after = triggered = 0.0
        is_exact, finish = True, survey.begin + seconds
        for kind, series in self._series(survey, finish):
            factor = survey.scale * float(self.scales.get(kind, 1))
            is_exact &= factor == 1 and not series.is_random
            if math.isnan(series.first):
                triggered += factor * series.number
                continue
            # One that is due after the start of the last step would enter in the next.
            last = finish if series.is_random else finish - survey.step_seconds + _TICK
            early, due = series.due_by(survey.begin - _TICK), series.due_by(last)
            before += factor * early
            during += factor * (due - early)
            after += factor * (series.number - due)
        return Demand(before, during, after, triggered, is_exact)

    def _series(self, survey: Survey, finish: float) -> Iterator[tuple[str, _Series]]:
        for (kind, depart), count in self._departures.items():
            yield kind, _Series(_departure(depart, survey.begin), 0, count)
        for flow in self._flows:
            yield flow.get("type", _DEFAULT_TYPE), _flow(flow, survey, finish)


def _departure(depart: str, begin: float) -> float:
    """NaN for a word such as `triggered`."""
    try:
        return begin if depart in ("begin", "now") else seconds_of(depart)
    except ValueError:
        return math.nan


def _flow(flow: Attributes, survey: Survey, finish: float) -> _Series:
    first = _departure(flow.get("begin", "begin"), survey.begin)
    period, hourly = flow.get("period", ""), flow.get("vehsPerHour") or flow.get("perHour")
    chance = period[4:-1] if period.startswith("exp(") else flow.get("probability")
    spacing = None
    if chance or hourly:
        rate = float(chance) if chance else float(hourly or 0) / 3600
        if not rate:
            return _Series(first, 0, 0)
        spacing = 1 / rate
    elif period:
        spacing = seconds_of(period)
    if "number" in flow and (spacing is not None or math.isnan(first)):
        return _Series(first, spacing or 0, float(flow["number"]), bool(chance))
    usual = survey.end or first + _DEFAULT_FLOW_SECONDS
    until = seconds_of(flow["end"]) if "end" in flow else usual
    if not spacing:
        count = float(flow.get("number", 0))
        return _Series(first, (until - first) / max(count, 1), count)
    if "end" not in flow:  # it is meant to last as long as the simulation, so none are left over
        until = min(until, finish)
    count = max(0.0, (until - first) / spacing)
    return _Series(first, spacing, count if chance else math.ceil(count - 1e-9), bool(chance))
