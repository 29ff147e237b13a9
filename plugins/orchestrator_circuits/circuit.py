"""A circuit to size: its netlist and model card, the grid of sizes, the specs and their sets."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
import yaml
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.errors import unknown
from orchestrator_circuits.spice.deck import Statement, read_deck, read_text
from orchestrator_circuits.spice.expressions import parse_number
from orchestrator_circuits.spice.netlist import assignments

LIBRARY = Path(__file__).parent / "library"
MAX_GRID_POINTS = 10_000

Floats = NDArray[np.float64]
Designs = NDArray[np.int64]
"""A row per design, with each parameter's index on its grid."""
Measure = Literal["gain", "unity_gain_frequency", "phase_margin", "supply_current"]
UNITS: dict[Measure, str] = {
    "gain": "V/V",
    "unity_gain_frequency": "Hz",
    "phase_margin": "deg",
    "supply_current": "A",
}

_Positive = Annotated[
    float,
    pydantic.BeforeValidator(lambda raw: parse_number(raw) if isinstance(raw, str) else raw),
    pydantic.Field(gt=0, allow_inf_nan=False),
]
_Name = Annotated[str, pydantic.StringConstraints(pattern=r"^[a-z0-9_]+$")]


class _Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", defer_build=True)


class Parameter(_Section):
    """A `.param` of the netlist, and the grid that the agent moves it on."""

    low: _Positive
    high: _Positive
    step: _Positive
    start: _Positive

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if not self.low <= self.start <= self.high:
            raise ValueError("start must lie between low and high")
        if not 1 <= (self.high - self.low) / self.step < MAX_GRID_POINTS:
            raise ValueError(f"the grid must have 2 to {MAX_GRID_POINTS} points")
        return self


class Spec(_Section):
    measure: Measure
    goal: Literal["at_least", "at_most"]


class Span(_Section):
    """Targets drawn uniformly between two values, or uniformly in their logarithm."""

    low: _Positive
    high: _Positive
    log: bool = False


class Slack(_Section):
    """A target at a multiple of the least that any design needs to meet the other specs."""

    times_least: Annotated[float, pydantic.Field(ge=1)]


class Fallback(_Section):
    """A second family of designs, to try from the start design when the first has failed."""

    after: Annotated[int, pydantic.Field(ge=1)]
    hold: dict[_Name, _Positive]
    until_then_at_least: dict[_Name, _Positive] = pydantic.Field(default_factory=dict)
    """Floors that keep the first attempt out of the second family."""


class Hints(_Section):
    """What a designer knows about the topology. Hints shape the agent's moves, never a target."""

    balance: dict[_Name, float] = pydantic.Field(default_factory=dict)
    """The powers of a product of parameters that a move keeps unless it asks to change it."""
    fallback: Fallback | None = None


class Description(_Section):
    """A circuit's YAML file. Paths are relative to it."""

    format: Literal[1]
    netlist: Path
    models: Path
    parameters: Annotated[dict[_Name, Parameter], pydantic.Field(min_length=1)]
    output: _Name
    supply: _Name
    watch: list[_Name] = pydantic.Field(default_factory=list)
    hints: Hints = pydantic.Field(default_factory=Hints)
    specs: Annotated[dict[_Name, Spec], pydantic.Field(min_length=1)]
    sets: Annotated[dict[_Name, dict[_Name, Span | Slack]], pydantic.Field(min_length=1)]

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        hinted = dict(self.hints.balance)
        if fallback := self.hints.fallback:
            hinted |= fallback.hold | fallback.until_then_at_least
        if strangers := hinted.keys() - self.parameters.keys():
            raise ValueError(f"hints name '{min(strangers)}', which is not a parameter")
        for name, rules in self.sets.items():
            if rules.keys() != self.specs.keys():
                raise ValueError(f"set '{name}' must give exactly {', '.join(self.specs)}")
            goals = [self.specs[spec].goal for spec in rules if isinstance(rules[spec], Slack)]
            if goals not in ([], ["at_most"]) or len(goals) == len(rules):
                raise ValueError(f"set '{name}': times_least is for one at_most spec among others")
        return self


class Grid:
    """Converts between grid indices, values in SI units and their logarithms."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.names = tuple(parameters)
        rows = [(each.low, each.high, each.step, each.start) for each in parameters.values()]
        self.low, high, self.step, start = np.array(rows).T
        self.last: Designs = np.floor((high - self.low) / self.step + 1e-9).astype(np.int64)
        self.log_low: Floats = np.log(self.low)
        self.log_high = self.logs(self.last)
        self.start = self.nearest(np.log(start))

    def values(self, designs: Designs) -> Floats:
        values: Floats = self.low + designs * self.step
        return values

    def logs(self, designs: Designs) -> Floats:
        return np.log(self.values(designs))

    def nearest(self, logs: Floats) -> Designs:
        indices = np.rint((np.exp(logs) - self.low) / self.step)
        designs: Designs = np.clip(indices, 0, self.last).astype(np.int64)
        return designs

    def random(self, rng: np.random.Generator, count: int) -> Designs:
        return rng.integers(0, self.last + 1, (count, len(self.names)))


@dataclass(frozen=True, eq=False)
class Circuit:
    """Everything that a simulator needs, with no file left to read."""

    description: Description
    netlist: tuple[Statement, ...]
    card: tuple[Statement, ...]
    card_name: str

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.description.parameters)

    @property
    def specs(self) -> tuple[str, ...]:
        return tuple(self.description.specs)

    @cached_property
    def signs(self) -> Floats:
        """1 for a spec where more is better, -1 where less is."""
        goals = [spec.goal for spec in self.description.specs.values()]
        return np.array([1.0 if goal == "at_least" else -1.0 for goal in goals])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a result; not with paths or comments."""
        settings = self.description.model_dump_json(exclude={"netlist", "models", "watch", "hints"})
        texts = [settings, *(statement.text for statement in self.netlist + self.card)]
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Circuit) and other.fingerprint == self.fingerprint


def load_circuit(path: Path, models: Path | None = None) -> Circuit:
    """The circuit in a YAML file, on its own model card or on `models`."""
    try:
        content: Any = yaml.safe_load(read_text(path, 1_000_000))
        description = Description.model_validate(content)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    netlist = read_deck(path.parent / description.netlist, titled=True)
    declared = {name for line in netlist if line.keyword == ".param" for name in assignments(line)}
    for name in description.parameters.keys() - declared:
        raise unknown(f".param of {description.netlist}", name, declared)
    card = models or path.parent / description.models
    return Circuit(description, netlist, read_deck(card, titled=False), str(card))
