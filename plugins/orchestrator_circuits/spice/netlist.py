"""Parses statements into elements and parameters."""

import graphlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.spice.deck import Statement
from orchestrator_circuits.spice.expressions import Expression, Scope, constant, parse_expression

GROUND = "0"
GEOMETRY = ("w", "l", "nf", "ad", "as", "pd", "ps", "nrd", "nrs")
"""The instance parameters that tell one MOSFET's table from another's."""

_NODES = {"r": 2, "c": 2, "l": 2, "v": 2, "i": 2, "e": 4, "g": 4, "f": 2, "h": 2, "m": 4}
_WORD = re.compile(r"(?:\{[^{}]*\}|'[^']*'|\S)+")
_ASSIGNED = re.compile(r"(?:^|[\s,])([a-z_][a-z0-9_]*) ?=")


@dataclass(frozen=True)
class Element:
    """One device. `values` has `value`; or a source's `dc`, `ac` and `phase`; or `m`, `w`, ..."""

    name: str
    nodes: tuple[str, ...]
    values: Mapping[str, Expression]
    reference: str
    """A MOSFET's model, or the voltage source whose current controls an F or H source."""
    statement: Statement

    @property
    def kind(self) -> str:
        return self.name[0]


@dataclass(frozen=True)
class Netlist:
    elements: tuple[Element, ...]
    parameters: Mapping[str, Expression]
    """Each comes after those that it reads."""

    def scope(self, given: Scope) -> dict[str, Any]:
        """Every parameter's value, with `given` in place of the netlist's own."""
        scope = dict(given)
        with np.errstate(all="ignore"):
            for name, expression in self.parameters.items():
                if name not in given:
                    scope[name] = expression(scope)
        return scope

    def following(self, names: Iterable[str]) -> set[str]:
        """`names` and every parameter that changes with them."""
        changing = set(names)
        for name, expression in self.parameters.items():
            if expression.names & changing:
                changing.add(name)
        return changing


def unsupported(statement: Statement, what: str) -> UserError:
    return statement.error(f"the table simulator cannot read {what}. Use simulator=ngspice.")


def parse_netlist(statements: Sequence[Statement]) -> Netlist:
    """MOSFETs, R, C, L, independent and linear controlled sources, and `.param`."""
    elements: dict[str, Element] = {}
    parameters: dict[str, Expression] = {}
    origins: dict[str, Statement] = {}
    for statement in statements:
        keyword = statement.keyword
        try:
            if keyword == ".param":
                for name, text in assignments(statement).items():
                    parameters[name], origins[name] = parse_expression(text), statement
            elif keyword in elements:
                raise statement.error(f"'{keyword}' is defined twice. Rename one.")
            elif keyword[0] in _NODES:
                elements[keyword] = _element(statement)
            elif keyword != ".model":
                raise unsupported(statement, f"'{keyword}'")
        except ValueError as error:
            raise unsupported(statement, f"this line: {error}") from None

    uses = [(origins[name], expression) for name, expression in parameters.items()]
    uses += [(each.statement, use) for each in elements.values() for use in each.values.values()]
    for statement, expression in uses:
        if missing := expression.names - parameters.keys():
            raise statement.error(f"'{min(missing)}' is not defined. Add a .param line for it.")
    try:
        graph = {name: expression.names for name, expression in parameters.items()}
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise origins[cycle[0]].error(f"{' -> '.join(cycle)} is circular. Break it.") from None
    return Netlist(tuple(elements.values()), {name: parameters[name] for name in order})


def assignments(statement: Statement) -> dict[str, str]:
    """The `name=expression` pairs of a `.param` line, as text."""
    before, *pairs = _ASSIGNED.split(statement.text)
    if before.strip() != statement.keyword or not pairs:
        raise statement.error("write it as .param name=value. Functions are not supported.")
    return {name: text.strip(" ,") for name, text in zip(pairs[::2], pairs[1::2], strict=True)}


def _element(statement: Statement) -> Element:
    name, *words = _WORD.findall(re.sub(r" ?= ?", "=", statement.text))
    kind, count = name[0], _NODES[name[0]]
    nodes = tuple(GROUND if node == "gnd" else node for node in words[:count])
    rest = words[count:]
    if len(nodes) < count or any(re.search(r"[=({']", node) for node in nodes):
        raise ValueError(f"it needs {count} nodes")
    reference = rest.pop(0) if kind in "fhm" and rest else ""
    if kind in "vi":
        values = _source_values(rest)
    elif kind == "m":
        if not reference or "=" in reference:
            raise ValueError("it needs drain, gate, source and bulk nodes, then a model")
        values = {"m": constant(1.0)}
        for key, _, text in (word.partition("=") for word in rest):
            if key not in (*GEOMETRY, "m"):
                raise ValueError(f"'{key}' is not one of m, {', '.join(GEOMETRY)}")
            values[key] = parse_expression(text)
    elif len(rest) == 1:
        values = {"value": parse_expression(rest[0].removeprefix(f"{kind}="))}
    else:
        raise ValueError("it needs exactly one value")
    return Element(name, nodes, values, reference, statement)


def _source_values(words: Sequence[str]) -> dict[str, Expression]:
    values = dict.fromkeys(("dc", "ac", "phase"), constant(0.0))
    expected = ["dc"]
    for word in words:
        key, _, text = word.partition("=")
        if key == "dc":
            expected = ["dc"]
        elif key == "ac":
            expected, values["ac"] = ["ac", "phase"], constant(1.0)
        else:
            text = word
        if text and (not expected or re.match(r"(pulse|sin|pwl|exp|sffm|am)\b", text)):
            raise ValueError("a source may have only a DC value and an AC magnitude and phase")
        if text:
            values[expected.pop(0)] = parse_expression(text)
    return values
