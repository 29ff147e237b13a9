"""What can be told of any netlist, even one that only ngspice can simulate."""

import graphlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.statements import Statement

ANALYSES = (".ac", ".dc", ".noise", ".op", ".tran")
NOISE_TOTALS = ("inoise_total", "onoise_total")
WAVEFORM = r"(pulse|sine?|pwl|exp|sffm|am|trnoise|trrandom)\b"
SUPPLIES = ("vdd", "vcc", "vsupply", "vsup", "vdda", "vavdd")
WORD = re.compile(r"(?:\{[^{}]*\}|'[^']*'|\S)+")
_ASSIGNED = re.compile(r"(?:^|[\s,])([a-z_][a-z0-9_]*) ?=(?!=)")
_MAX_LINE = 20_000
_PINS = {"m": 4, "e": 4, "g": 4, "s": 4, "t": 4, "q": 3, "j": 3, "z": 3}


def words(statement: Statement) -> list[str]:
    """Split at spaces, except around `=` and within an expression."""
    if len(statement.text) > _MAX_LINE:
        raise statement.error(f"an element may have at most {_MAX_LINE:,} characters.")
    return WORD.findall(re.sub(r" ?= ?", "=", statement.text))


def nodes_of(element: Statement) -> list[str]:
    kind, rest = element.text[0], words(element)[1:]
    plain = [word for word in rest if "=" not in word and word != "params:"]
    pins = plain[: -1 if kind == "x" else _PINS.get(kind, 2)]
    # A behavioural source has a formula in place of its controlling nodes.
    return pins[:2] if re.match(r"(value|table)\b|[{']", "".join(pins[2:3])) else pins


def split_assignments(text: str) -> tuple[list[str], dict[str, str]]:
    """The words before the first `name=expression`, and those pairs as text."""
    before, *pairs = _ASSIGNED.split(text)
    values = {name: value.strip(" ,") for name, value in zip(pairs[::2], pairs[1::2], strict=True)}
    return [word for word in before.split() if word != "params:"], values


def is_request(statement: Statement) -> bool:
    """An analysis or a `.meas`, which says what to do with the circuit."""
    return statement.keyword in ANALYSES or statement.keyword.startswith(".meas")


def split_source(parts: Sequence[str]) -> tuple[Sequence[str], str, list[str]]:
    """From a source's words after its name: its nodes, its DC value and the rest."""
    rest = [each for word in parts[2:] for each in re.sub("^(dc|ac)=", r"\1 ", word).split(" ", 1)]
    if any(word.count("{") != word.count("}") or word.count("'") % 2 for word in rest):
        rest = list(parts[2:])
    if "dc" in rest[:-1]:
        at = rest.index("dc")
        return parts[:2], rest[at + 1], rest[:at] + rest[at + 2 :]
    if rest and not re.match(rf"ac\b|{WAVEFORM}", rest[0]):
        return parts[:2], rest[0], rest[1:]
    return parts[:2], "0", rest


def _levels(statements: Sequence[Statement]) -> Iterator[tuple[Statement, bool]]:
    """Each statement, and whether it lies outside every subcircuit."""
    depth = 0
    for statement in statements:
        depth += statement.keyword == ".subckt"
        yield statement, depth == 0
        depth = max(depth - (statement.keyword == ".ends"), 0)


def with_parameters(
    statements: Sequence[Statement], values: Mapping[str, float]
) -> list[Statement]:
    """The statements with these values in their `.param` lines."""
    changed = []
    for statement, is_top in _levels(statements):
        own = split_assignments(statement.text)[1] if statement.keyword == ".param" else {}
        if is_top and own.keys() & values.keys():
            own |= {name: f"{values[name]:.12g}" for name in own if name in values}
            pairs = (f"{name}={value}" for name, value in own.items())
            changed.append(statement.reading(" ".join([".param", *pairs])))
        else:
            changed.append(statement)
    return changed


class Outline:
    """A netlist's statements, and the names at its top level."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self.parameters: dict[str, str] = {}
        self.sources: dict[str, list[str]] = {}
        """Each independent source's words after its name."""
        self.nodes: dict[str, None] = {}
        self.drains: list[str] = []
        self.transistors: list[tuple[Statement, str]] = []
        """Each MOSFET with its model's name."""
        self.models = {name: None for each in statements if (name := each.model)}
        self.requests = [each for each in statements if is_request(each)]
        lines = (each.text.split()[1:] for each in statements if each.keyword == ".global")
        self.shared = {"0", "gnd", *(node for nodes in lines for node in nodes)}
        """The nodes that are the same in every subcircuit."""
        for statement, is_top in _levels(statements):
            kind = statement.keyword[0]
            if is_top and statement.keyword == ".param":
                self.parameters |= split_assignments(statement.text)[1]
            elif is_top and kind != ".":
                name, *rest = words(statement)
                plain = [word for word in rest if "=" not in word and word != "params:"]
                self.nodes |= dict.fromkeys(nodes_of(statement))
                if kind in "vi" and len(rest) >= 2:
                    self.sources[name] = rest
                elif kind == "m" and len(plain) == 5:
                    self.drains.append(plain[0])
                    self.transistors.append((statement, plain[4]))
                elif kind == "x" and len(plain) == 5 and re.search("mos|fet", plain[4]):
                    self.drains.append(plain[0])

    @property
    def supply(self) -> str | None:
        """The first voltage source that is called as supplies are, or whose node is."""
        rails = (name for name in self.sources if self.called(name) & set(SUPPLIES))
        return next((name for name in rails if name.startswith("v")), None)

    def called(self, source: str) -> set[str]:
        """A source's name, and those of its nodes."""
        return {source, *(node.strip("/!") for node in self.sources[source][:2])}

    def flat_node(self, name: str, path: str, ports: Mapping[str, str]) -> str:
        """What a node of the instance at `path` is called once subcircuits are flattened."""
        if name in self.shared:
            return "0" if name == "gnd" else name
        return ports.get(name, path + name)

    @cached_property
    def has_dependent_capacitor(self) -> bool:
        """Whether a capacitance is a formula of a voltage."""
        return any(re.match(r"c.*\bv ?\(", each.text) for each in self.statements)

    @cached_property
    def inputs(self) -> list[str]:
        """The sources that have an AC value."""
        return [
            name
            for name, parts in self.sources.items()
            if re.search(r"(^| )ac\b(?![ =]0( |$))", " ".join(parts[2:]))
        ]

    @cached_property
    def results(self) -> list[str]:
        """The names that a `meas` spec may have."""
        lines = [each.text.split() for each in self.requests]
        names = [parts[2] for parts in lines if parts[0].startswith(".meas") and len(parts) > 3]
        return [*names, *(NOISE_TOTALS if any(parts[0] == ".noise" for parts in lines) else ())]

    def behind(self, lines: Iterable[Statement]) -> list[str]:
        """The parameters that these lines read, however indirectly."""
        found: set[str] = set()
        texts = [line.text.partition("=")[2] for line in lines]
        while texts:
            names = set(re.findall(r"\b[a-z_]\w*\b(?! ?=[^=])", texts.pop()))
            names = {name for name in names if name in self.parameters} - found
            found |= names
            texts += [self.parameters[name] for name in names]
        return [name for name in self.parameters if name in found]

    def values(self, given: Mapping[str, float]) -> dict[str, float]:
        """Every parameter whose expression we can evaluate, with `given` in place."""
        expressions = {}
        for name, text in self.parameters.items():
            with suppress(ValueError):
                expressions[name] = parse_expression(text)
        known = dict(given)
        order = graphlib.TopologicalSorter({name: each.names for name, each in expressions.items()})
        with suppress(graphlib.CycleError), np.errstate(all="ignore"):
            for name in order.static_order():
                if name not in known and name in expressions:
                    with suppress(KeyError):
                        known[name] = float(expressions[name](known))
        return known
