"""Process, voltage and temperature corners, and the netlist and card that each one simulates."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from orchestrator import UserError
from orchestrator.errors import unknown
from orchestrator_circuits.description import Name, spice_number
from orchestrator_circuits.spice.deck import Statement
from orchestrator_circuits.spice.outline import Outline, split_source, with_parameters
from orchestrator_circuits.spice.subcircuits import gather
from orchestrator_circuits.yaml_files import check_keys, explained

MAX_CORNERS = 48
ROOM_CELSIUS = 27.0
_KEYS = ("process", "supply", "temperature", "parameters")


@dataclass(frozen=True)
class Conditions:
    """What a corner changes. None leaves the netlist's own."""

    process: str | None = None
    supply: float | None = None
    is_relative: bool = False
    """Whether `supply` is a percentage of the netlist's own."""
    temperature: float | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        words = [self.process]
        if self.supply is not None:
            words.append(f"{self.supply:g}{'pct' if self.is_relative else 'V'}")
        if self.temperature is not None:
            words.append(f"{self.temperature:g}C")
        words += [f"{name}{value:g}" for name, value in self.parameters.items()]
        return "_".join(filter(None, words)) or "nominal"


@dataclass(frozen=True)
class Corner:
    name: str
    """Safe as part of a file's name."""
    temperature: float
    """In °C."""
    netlist: tuple[Statement, ...]
    card: tuple[Statement, ...]

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.card + self.netlist)


def read_conditions(path: Path, groups: Any) -> list[Conditions]:
    """Each group gives every combination of its values."""
    conditions: dict[str, Conditions] = {}
    with explained(path, "corners"):
        for group in groups if isinstance(groups, list) else [groups]:
            given = check_keys(group or {}, _KEYS)
            if not isinstance(parameters := given.pop("parameters", {}), dict):
                raise ValueError("write parameters as {name: value}")
            axes = [_values(given.get(key), key in given) for key in _KEYS[:3]]
            axes += [_values(value, True) for value in parameters.values()]
            if len(conditions) + math.prod(map(len, axes)) > MAX_CORNERS:
                raise ValueError(f"there may be at most {MAX_CORNERS}")
            for process, supply, temperature, *values in itertools.product(*axes):
                each = Conditions(
                    process and TypeAdapter(Name).validate_python(process),
                    supply and _supply(supply),
                    bool(supply and supply.endswith("%")),
                    temperature and spice_number(temperature),
                    dict(zip(parameters, map(spice_number, values), strict=True)),
                )
                if not -200 <= (each.temperature or 0) <= 300:
                    raise ValueError(f"temperature {temperature} must be from -200 to 300 °C")
                conditions[each.name] = each
        if not conditions:
            raise ValueError("list at least one, or leave the key out")
    return list(conditions.values())


def _supply(text: str) -> float:
    """Volts, or percent of the netlist's own: `90%` and `-10%` are the same."""
    value = spice_number(text.removesuffix("%").strip())
    if text.endswith("%") and text[0] in "+-":
        value += 100
    if value == 0 or (text.endswith("%") and not 50 <= value <= 150):
        raise ValueError(f"supply {text} must be in volts and not 0, or from 50% (-50%) to 150%")
    return float(value)


def _values(given: Any, is_given: bool) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if is_given and not (values and all(isinstance(value, str) for value in values)):
        raise ValueError("give one value or a list of values for each key")
    return values


def make_corner(
    conditions: Conditions,
    netlist: Sequence[Statement],
    card: Sequence[Statement],
    supply: str | None,
    sized: Sequence[str],
) -> Corner:
    outline, values = Outline((*card, *netlist)), dict(conditions.parameters)
    for name in values:
        if name not in outline.parameters or name in sized:
            raise unknown("fixed .param in corners:", name, outline.parameters.keys() - set(sized))
    if conditions.supply is not None:
        if supply is None:
            raise UserError("The corners change the supply. Add 'supply: NAME' to the circuit.")
        nodes, level, rest = split_source(outline.sources[supply])
        volts, level = f"{conditions.supply:.12g}", level.strip("{}' ")
        if conditions.is_relative:
            volts = f"{{({level})*{conditions.supply / 100:.12g}}}"
        if level in (known := outline.values({})) and level not in sized:
            # Whatever the netlist derives from the supply's parameter follows it.
            scale = known[level] / 100 if conditions.is_relative else 1
            values[level] = conditions.supply * scale
        else:
            text = " ".join([supply, *nodes, "dc", volts, *rest])
            top = {s for s in gather(netlist, measured=False).statements if s.keyword == supply}
            netlist = [each.reading(text) if each in top else each for each in netlist]
    temperature = conditions.temperature
    netlist, own = _without_temperature(with_parameters(netlist, values))
    card, cards = _without_temperature(with_parameters(card, values))
    if temperature is None:
        temperature = [ROOM_CELSIUS, *cards, *own][-1]
    return Corner(conditions.name, temperature, netlist, card)


def _without_temperature(lines: Sequence[Statement]) -> tuple[tuple[Statement, ...], list[float]]:
    kept, found = [], []
    for line in lines:
        pattern = r"^\.temp[ =]*(.*)" if line.keyword.startswith(".temp") else r" temp ?= ?(\S+)"
        match = re.search(pattern, line.text) if line.text.startswith((".temp", ".opt")) else None
        if match:
            try:
                found.append(spice_number(match[1]))
            except ValueError:
                raise line.error("give one number. Several temperatures go in corners.") from None
            line = line.reading(line.text.replace(match[0], ""))
        if line.text:
            kept.append(line)
    return tuple(kept), found
