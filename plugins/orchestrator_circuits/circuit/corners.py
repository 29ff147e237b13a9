"""Process, voltage and temperature corners, and the netlist and card that each one simulates."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from orchestrator import UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit.description import Description, Name, spice_number
from orchestrator_circuits.circuit.yaml_files import check_keys, explained
from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import NOISE_TOTALS, Outline, with_parameters
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import gather
from orchestrator_circuits.spice.supplies import moved_supply

MAX_CORNERS = 2000
ROOM_CELSIUS = 27.0
_KEYS = ("process", "supply", "temperature", "parameters")
_TEMPERATURE = re.compile(r"^\.temp\w*[ =]+(.+)| temp ?= ?(\{[^}]*\}|'[^']*'|\S+)")


@dataclass(frozen=True)
class Conditions:
    """What a corner changes. What is left out stays the netlist's own."""

    sections: tuple[str, ...] = ()
    supply: float | None = None
    is_relative: bool = False
    """Whether `supply` is a percentage of the netlist's own."""
    temperature: float | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        words = list(self.sections)
        if self.supply is not None:
            words.append(f"{self.supply:g}{'pct' if self.is_relative else 'V'}")
        if self.temperature is not None:
            words.append(f"{self.temperature:g}C")
        words += [f"{name}{value:g}" for name, value in self.parameters.items()]
        return "_".join(filter(None, words)) or "nominal"


@dataclass(frozen=True)
class Deck:
    """What ngspice loads, and the commands that its `.control` blocks and `.save` lines give."""

    name: str
    """Safe as part of a file's name."""
    netlist: tuple[Statement, ...]
    card: tuple[Statement, ...]
    commands: tuple[Statement, ...] = ()
    temperature: float = ROOM_CELSIUS
    """In °C."""
    temperature_lines: tuple[Statement, ...] = ()
    """The deck's own lines that `temperature` was read from."""

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.card + self.netlist)

    @property
    def results(self) -> list[str]:
        """The names of its own measures."""
        named = (re.match(r"(?:let|meas(?:ure)? \w+) (\w+)", each.text) for each in self.commands)
        noisy = any(each.keyword == "noise" for each in self.commands)
        own = [*(match[1] for match in named if match), *(NOISE_TOTALS if noisy else ())]
        return list(dict.fromkeys([*self.outline.results, *own]))


@dataclass(frozen=True)
class Corner(Deck):
    """The netlist under one corner's conditions, and the testbenches under the same."""

    testbenches: tuple[Deck, ...] = ()


def sections_of(given: Any) -> tuple[str, ...]:
    """From one name, a list, or names with `+` or spaces between them. Raises ValueError."""
    parts = given if isinstance(given, list) else [] if given is None else [given]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("write a .lib section, or several as ss+res_ss")
    names = " ".join(parts).replace("+", " ").split()
    return tuple(dict.fromkeys(TypeAdapter(Name).validate_python(name) for name in names))


def read_conditions(path: Path, groups: Any) -> list[Conditions]:
    """Each group gives every combination of its values."""
    conditions: dict[str, Conditions] = {}
    with explained(path, "corners"):
        for group in groups if isinstance(groups, list) else [groups]:
            given = check_keys(group or {}, _KEYS)
            if not isinstance(parameters := given.pop("parameters", {}), dict):
                raise ValueError("write parameters as {name: value}")
            if isinstance(processes := given.get("process"), list):
                # An inner list is one corner's sections.
                given["process"] = ["+".join(sections_of(each)) or None for each in processes]
            axes = [_values(given.get(key), key in given) for key in _KEYS[:3]]
            axes += [_values(value, True) for value in parameters.values()]
            if len(conditions) + math.prod(map(len, axes)) > MAX_CORNERS:
                raise ValueError(f"there may be at most {MAX_CORNERS:,}")
            for process, supply, temperature, *values in itertools.product(*axes):
                each = Conditions(
                    sections_of(process),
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


def make_corner(conditions: Conditions, decks: Sequence[Deck], description: Description) -> Corner:
    """`decks` has the netlist's deck first, and then those of the testbenches."""
    sized = description.parameters
    known = {name for deck in decks for name in deck.outline.parameters}
    for name in conditions.parameters:
        if name not in known or name in sized:
            raise unknown("fixed .param in corners:", name, known - set(sized))
    main, *others = (_under(conditions, deck, description.supply, sized) for deck in decks)
    own = main.netlist, main.card, main.commands, main.temperature, main.temperature_lines
    return Corner(conditions.name, *own, tuple(others))


def _under(conditions: Conditions, deck: Deck, supply: str | None, sized: Collection[str]) -> Deck:
    outline, values = deck.outline, dict(conditions.parameters)
    card, netlist = list(deck.card), list(deck.netlist)
    if conditions.supply is not None and outline.nodes:
        if (supply := supply if supply in outline.sources else outline.supply) is None:
            raise UserError(
                f"The corners change the supply, and {deck.name} has none that is called vdd. "
                "Add 'supply: NAME' to the circuit, or rename the source or its node."
            )
        top = gather(card + netlist, measured=False).statements
        for line in (each for each in top if each.keyword == supply):
            moved, own = moved_supply(
                line, outline, conditions.supply, conditions.is_relative, sized
            )
            card, netlist = ([moved if x is line else x for x in part] for part in (card, netlist))
            values |= own
    card, netlist = with_parameters(card, values), with_parameters(netlist, values)
    temperature, settings = conditions.temperature, _temperatures([*card, *netlist])
    if temperature is None:
        known = outline.values(values | dict.fromkeys(sized, math.nan))
        temperature = [ROOM_CELSIUS, *(_celsius(*each, known) for each in settings)][-1]
    return replace(
        deck,
        netlist=_without_temperature(netlist),
        card=_without_temperature(card),
        temperature=temperature,
        temperature_lines=tuple(x for x, _ in settings if conditions.temperature is None),
    )


def _temperatures(lines: Sequence[Statement]) -> list[tuple[Statement, str]]:
    """The lines that set one, with their values. The last counts, and `.temp` beats `.options`."""
    found = [(line, match[1] or match[2]) for line in lines if (match := _temperature(line))]
    return sorted(found, key=lambda each: each[0].text.startswith(".temp"))


def _temperature(line: Statement) -> re.Match[str] | None:
    return _TEMPERATURE.search(line.text) if line.text.startswith((".temp", ".opt")) else None


def _celsius(line: Statement, text: str, known: Mapping[str, float]) -> float:
    with suppress(ValueError):
        return float(spice_number(text))
    if text[0] not in "{'" or math.isnan(celsius := evaluate(text, known)):
        raise line.error(
            "give one number, or a fixed .param in braces. Several temperatures go in corners."
        )
    return celsius


def _without_temperature(lines: Sequence[Statement]) -> tuple[Statement, ...]:
    kept = (
        line.reading(line.text.replace(match[0], "")) if (match := _temperature(line)) else line
        for line in lines
    )
    return tuple(line for line in kept if line.text)
