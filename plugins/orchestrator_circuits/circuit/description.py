"""A circuit's YAML file with every default written out. See docs/own_circuits.md."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from orchestrator_circuits.circuit.measures import HIGHEST_HZ, LOWEST_HZ, SUPPLIED, Measure
from orchestrator_circuits.spice.expressions import parse_number

MAX_GRID_POINTS = 10_000
MAX_PARAMETERS = 100
MAX_SPECS = 30
# Specs and parameters share a row of results with these.
_TAKEN = {"set", "return", "success", "shortfall", "simulations", "failed_simulations"}


def spice_number(raw: Any) -> Any:
    """`2.1p`, `10 pF` or `5kΩ` as a number. Anything but text is left for pydantic to judge."""
    if not isinstance(raw, str):
        return raw
    text = unicodedata.normalize("NFKC", raw).replace("\u2212", "-")
    text = re.sub(r"(?<=[0-9.]) (?=[^\W\d])|°?C$|Ω$", "", text.strip())
    if re.search(r"[0-9.]M(?!(?i:eg|il))", text):
        raise ValueError(f"'{raw}' is ambiguous: SPICE reads M as milli. Write Meg or m")
    return parse_number(text)


def _name(raw: Any) -> Any:
    if isinstance(raw, str) and not re.fullmatch(r"[a-z0-9_][a-z0-9_.]{0,119}", raw.lower()):
        raise ValueError(f"'{raw[:80]}' is not a name of letters, digits and underscores")
    return raw.lower() if isinstance(raw, str) else raw


def _node(raw: Any) -> Any:
    """Also as KiCad names one, such as `/out` or `net-_r1-pad1_`."""
    if isinstance(raw, str) and not re.fullmatch(r"[a-z0-9_/+-][a-z0-9_./+-]{0,119}", raw.lower()):
        raise ValueError(f"'{raw[:80]}' is not a name of letters, digits and _ / + -")
    return raw.lower() if isinstance(raw, str) else raw


def _hertz(raw: Any) -> Any:
    return spice_number(re.sub("(?i)mhz", "meg", raw) if isinstance(raw, str) else raw)


def _fraction(raw: Any) -> Any:
    is_percent = isinstance(raw, str) and raw.endswith("%")
    return spice_number(raw[:-1]) / 100 if is_percent else spice_number(raw)


Number = Annotated[float, BeforeValidator(spice_number), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(ge=1e-30, le=1e30)]
Name = Annotated[str, BeforeValidator(_name)]
_Node = Annotated[str, BeforeValidator(_node)]
_Hertz = Annotated[float, BeforeValidator(_hertz), Field(ge=LOWEST_HZ, le=HIGHEST_HZ)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", defer_build=True, frozen=True)


class Parameter(Section):
    """A `.param` of the netlist, and the grid that the agent moves it on."""

    low: Positive
    high: Positive
    step: Positive
    start: Positive

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if not self.low <= self.start <= self.high:
            raise ValueError("start must lie between low and high")
        if not 1 - 1e-9 <= (self.high - self.low) / self.step < MAX_GRID_POINTS:
            raise ValueError(f"the grid must have 2 to {MAX_GRID_POINTS} points. Change its step")
        return self


class Spec(Section):
    """One bound on a quantity. A range is two of them, `NAME_min` and `NAME_max`."""

    measure: Measure
    goal: Literal["at_least", "at_most"]
    quantity: Name
    """The spec's name in the file."""
    unit: Annotated[str, Field(max_length=20)]
    of: _Node | None = None
    """The node whose `voltage` is meant, or the name of the `.meas`, as `testbench.name` if it
    is not the netlist's own."""
    # It is left out of the dump, so that the fingerprints in stored runs and caches still match.
    exempt: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    """The transistors that `saturation` is not about, as names or as patterns with `*`."""

    @property
    def is_scripted(self) -> bool:
        """Whether it takes a testbench's analyses, which only ngspice runs."""
        return self.measure in ("meas", "slew")

    @property
    def testbench(self) -> str | None:
        """The name of the testbench that measures it, if that is not the netlist itself."""
        return (self.of or "").rpartition(".")[0] or None if self.is_scripted else None


class Span(Section):
    """Targets drawn uniformly between two values, or uniformly in their logarithm."""

    low: float
    high: float
    log: bool = False

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high:
            raise ValueError("the lower target must come first")
        if self.low < 0 < self.high:
            raise ValueError("targets must all have one sign")
        return self


class Slack(Section):
    """A target at a multiple of the least that any design needs to meet the other specs."""

    times_least: Annotated[float, Field(ge=1, le=1e6)]


class Fallback(Section):
    """A second family of designs, to try from the start design when the first has failed."""

    after: Annotated[int, Field(ge=1)]
    hold: dict[Name, Positive]
    until_then_at_least: dict[Name, Positive] = Field(default_factory=dict)
    """Lower bounds that keep the first attempt out of the second family."""


class Hints(Section):
    """What a designer knows about the topology. Hints shape the agent's moves, never a target."""

    balance: dict[Name, Number] = Field(default_factory=dict)
    """The powers of a product of parameters that a move keeps unless it asks to change it."""
    fallback: Fallback | None = None


class Description(Section):
    """Paths are relative to the file."""

    netlist: Path
    models: Path | None = None
    parameters: Annotated[dict[Name, Parameter], Field(min_length=1, max_length=MAX_PARAMETERS)]
    output: _Node | None = None
    supply: Name | None = None
    watch: Annotated[list[_Node], Field(max_length=100)]
    hints: Hints = Field(default_factory=Hints)
    specs: Annotated[dict[Name, Spec], Field(min_length=1, max_length=MAX_SPECS)]
    sets: Annotated[dict[Name, dict[Name, Span | Slack]], Field(min_length=1, max_length=20)]
    gain_at: Annotated[float, BeforeValidator(_hertz), Field(ge=1e-3, le=HIGHEST_HZ / 10)] = (
        LOWEST_HZ
    )
    """Where the sweep begins and the gain is read."""
    noise_band: tuple[_Hertz, _Hertz] = (LOWEST_HZ, HIGHEST_HZ)
    settle_within: Annotated[float, BeforeValidator(_fraction), Field(ge=1e-4, le=0.5)] = 0.01
    search_budget: Annotated[int, BeforeValidator(spice_number), Field(ge=1000, le=10**8)] = 400_000
    """The simulations that find a `times_least` spec's least values."""

    @property
    def measures(self) -> set[Measure]:
        return {spec.measure for spec in self.specs.values()}

    @property
    def nodes(self) -> list[str]:
        """Those whose voltages are read."""
        voltages = (spec.of for spec in self.specs.values() if spec.measure == "voltage")
        return [node for node in (self.output, *self.watch, *voltages) if node]

    def fixed_target(self, spec: str) -> float | None:
        """A spec's target, if every set gives it the same single value."""
        rule, *others = {rules[spec] for rules in self.sets.values()}
        return rule.low if isinstance(rule, Span) and rule.low == rule.high and not others else None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        hinted = dict(self.hints.balance)
        if fallback := self.hints.fallback:
            hinted |= fallback.hold | fallback.until_then_at_least
        if strangers := hinted.keys() - self.parameters.keys():
            raise ValueError(f"hints name '{min(strangers)}', which is not a parameter")
        names = self.specs.keys() | self.parameters.keys()
        if clashes := (self.specs.keys() & self.parameters.keys()) | (names & _TAKEN):
            raise ValueError(f"'{min(clashes)}' would name two columns of the results. Rename it")
        if self.supply is None and self.measures & SUPPLIED:
            raise ValueError("add 'supply: NAME', the voltage source whose current is meant")
        if self.noise_band[1] < 2 * self.noise_band[0]:
            raise ValueError("noise_band must be [low, high], at least an octave apart")
        for name, rules in self.sets.items():
            costs = [self.specs[spec] for spec in rules if isinstance(rules[spec], Slack)]
            if [spec.goal for spec in costs] not in ([], ["at_most"]) or len(costs) == len(rules):
                raise ValueError(f"set '{name}': times_least is for one at_most spec among others")
            if any(spec.measure == "voltage" or spec.is_scripted for spec in costs):
                raise ValueError(f"set '{name}': times_least is not for a voltage or a .meas")
        return self
