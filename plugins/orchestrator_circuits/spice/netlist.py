"""Parses statements into elements and parameters, with subcircuits flattened."""

import graphlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from orchestrator_circuits.spice.conditions import under_conditions
from orchestrator_circuits.spice.devices import (
    channel_of,
    is_passive,
    is_plain,
    modelled,
    models_of,
    own_parameters,
    touches,
)
from orchestrator_circuits.spice.elements import (
    GROUND,
    NODES,
    Element,
    NeedsNgspiceError,
    parse_element,
    unsupported,
)
from orchestrator_circuits.spice.expressions import (
    Expression,
    Scope,
    apply,
    parse_expression,
    renamed,
)
from orchestrator_circuits.spice.outline import Outline, is_request, split_assignments
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import (
    Subcircuit,
    computed_in_order,
    gather,
    instance_of,
)

# `.ic` has no part in the operating point.
_IGNORED = (".ic", ".global")


@dataclass(frozen=True)
class Netlist:
    elements: tuple[Element, ...]
    parameters: Mapping[str, Expression]
    """Those that an element needs. Each comes after those that it reads."""
    settings: tuple[Statement, ...]
    """The `.model` and `.options` lines."""
    nodesets: Mapping[str, Expression]
    """The voltages from which the search for an operating point starts."""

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

    def decided(self, sized: Iterable[str]) -> "Netlist":
        """With only the elements of the branches that each `.if` takes."""
        changing, scope, taken = self.following(sized), self.scope({}), []
        for each in self.elements:
            if each.when and each.when.names & changing:
                raise unsupported(each.statement, "an element under an .if on a sized parameter")
            taken += [each] if each.when is None or each.when(scope) else []
        return replace(self, elements=tuple(taken))


def parse_netlist(outline: Outline, kinds: str | None = None) -> Netlist:
    """MOSFETs, R, C, L, independent and linear controlled sources, `.param` and `.subckt`.

    A kit's devices stay whole. With `kinds` they too are flattened, only the elements that begin
    with those letters are read, and no line is refused for being another.
    """
    flat = _Flattener(outline, kinds)
    flat.expand(gather(outline.statements), _Place())
    nodesets = {node: volts for node, (_, volts) in flat.nodesets.items()}
    return Netlist(tuple(flat.elements), flat.needed_parameters(), tuple(flat.settings), nodesets)


@dataclass(frozen=True)
class _Place:
    """Inside one instance: its path such as `x1.x2.`, and what its names mean outside."""

    path: str = ""
    ports: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    copies: tuple[str, ...] = ()
    """The parameters that hold the `m=` of the instances around it."""
    when: Expression | None = None

    def element(self, name: str) -> str:
        """As ngspice names it."""
        return f"{name[0]}.{self.path}{name}" if self.path else name

    def parsed(self, statement: Statement, text: str) -> Expression:
        try:
            return renamed(parse_expression(text), self.names)
        except ValueError as error:
            raise unsupported(statement, f"this line: {error}") from None


class _Flattener:
    def __init__(self, outline: Outline, kinds: str | None) -> None:
        self.outline, self.kinds = outline, kinds
        self.elements: list[Element] = []
        self.names: set[str] = set()
        self.nodesets: dict[str, tuple[Statement, Expression]] = {}
        self.settings: list[Statement] = []
        self.definitions: dict[str, tuple[str, _Place, Statement]] = {}

    def expand(self, body: Subcircuit, outer: _Place) -> None:
        for statement, when in under_conditions(body.statements, outer.when, outer.parsed):
            keyword, place = statement.keyword, replace(outer, when=when)
            if keyword[0] != ".":
                self._claim(place.path + keyword, statement, when)
            # ngspice too reads a `.param` whichever branch it stands in.
            if keyword == ".param":
                for name, text in _assignments(statement).items():
                    self.definitions[place.path + name] = text, place, statement
            elif keyword[0] == "." and when is not outer.when and not self.kinds:
                raise unsupported(statement, f"'{keyword}' under an .if")
            elif keyword == ".nodeset" and not self.kinds:
                self._add_nodesets(statement, place)
            elif keyword[0] == "x":
                self._instantiate(statement, body, place)
            elif keyword[0] in "rc" and not self.kinds and modelled(statement, body):
                self._add_modelled(statement, place)
            elif keyword[0] in (self.kinds or NODES):
                element = parse_element(statement, lenient=self.kinds is not None)
                self._add(replace(element, models=models_of(element.reference, body)), place)
            elif keyword.startswith(".opt") or (keyword == ".model" and not place.path):
                self.settings.append(statement)
            elif not (self.kinds or is_request(statement) or keyword in _IGNORED):
                inside = " inside a subcircuit" if keyword == ".model" else ""
                raise unsupported(statement, f"'{keyword}'{inside}")

    def _node(self, name: str, place: _Place) -> str:
        return self.outline.flat_node(name, place.path, place.ports)

    def _claim(self, name: str, statement: Statement, when: Expression | None) -> None:
        """Two branches may each have an element of one name, but not an instance."""
        if name in self.names and (when is None or statement.text[0] == "x"):
            problem = f"'{statement.keyword}' is defined twice. Rename one."
            raise (
                NeedsNgspiceError(*statement.error(problem).args)
                if when
                else statement.error(problem)
            )
        self.names.add(name)

    def _add_nodesets(self, statement: Statement, place: _Place) -> None:
        before, *pairs = re.split(r" v ?\( ?([^ (),]+) ?\) ?= ?", statement.text)
        if before != statement.keyword:
            raise unsupported(statement, "a .nodeset other than v(NODE)=VALUE")
        for node, text in zip(pairs[::2], pairs[1::2], strict=True):
            self.nodesets[self._node(node, place)] = statement, place.parsed(statement, text)

    def _add(self, element: Element, place: _Place) -> None:
        name, sensed = place.element(element.name), element.kind in "fh" and element.reference
        values = {key: renamed(value, place.names) for key, value in element.values.items()}
        for copies in place.copies:
            factor = renamed(parse_expression("m"), {"m": copies})
            values["m"] = apply(np.multiply, values["m"], factor)
        nodes = tuple(self._node(node, place) for node in element.nodes)
        reference = place.element(sensed) if sensed else element.reference
        flat = replace(element, name=name, nodes=nodes, values=values, reference=reference)
        self.elements.append(replace(flat, when=place.when))

    def _instantiate(self, statement: Statement, body: Subcircuit, place: _Place) -> None:
        inner, nodes, given = instance_of(statement, body)
        own, copies = own_parameters(inner), place.copies
        strangers = given.keys() - own.keys()
        path = f"{place.path}{statement.keyword}."
        if self.kinds and "m" in strangers:
            copies = (*copies, f"{path}m")
        inside = _Place(
            path,
            {port: self._node(nodes[inner.ports.index(port)], place) for port in inner.ports},
            {**place.names, **{name: path + name for name in own | given}},
            copies,
            place.when,
        )

        order = computed_in_order(own, given)
        hiding = {name for name in order if name in place.names or name in self.outline.parameters}

        def define(texts: Mapping[str, str]) -> None:
            # These read each other. A name that is yet to be computed means the outer parameter.
            for name, text in texts.items():
                later = {
                    name,
                    *hiding.intersection(order[order.index(name) :] if name in order else ()),
                }
                names = {**inside.names, **{x: place.names.get(x, x) for x in later}}
                self.definitions[path + name] = text, replace(inside, names=names), statement

        is_whole = not self.kinds and bool(strangers or not is_plain(inner))
        is_whole = is_whole and not touches(inner, self.outline.shared - {GROUND, "gnd"})
        if is_whole and (channel_of(inner) or is_passive(inner)):
            define(own)
            self._add_device(statement, inner, inside, given)
        elif strangers and not self.kinds:
            raise unsupported(statement, f"'{min(strangers)}=', which its subcircuit does not have")
        else:
            define(inner.defaults)
            self.expand(inner, inside)
        define(given)

    def _add_device(
        self, statement: Statement, inner: Subcircuit, inside: _Place, given: Mapping[str, str]
    ) -> None:
        keys, name, models = list(given), inside.path[:-1], tuple[Statement, ...]()
        if channel := channel_of(inner):
            keys += [key for key in ("w", "l", "nf") if key in own_parameters(inner)]
            name, models = f"m.{name}", models_of(channel.text.split()[5], inner)
        values = {key: renamed(parse_expression(key), inside.names) for key in keys}
        reference = split_assignments(statement.text)[0][-1]
        nodes = tuple(inside.ports.values())
        device = Element(name, nodes, values, reference, statement, models, "x", inside.when)
        self.elements.append(device)

    def _add_modelled(self, statement: Statement, place: _Place) -> None:
        (name, *before), given = split_assignments(statement.text)
        try:
            if len(before) > 3:
                given[name[0]] = before.pop(2)
            values = {key: parse_expression(text) for key, text in given.items()}
        except ValueError as error:
            raise unsupported(statement, f"this line: {error}") from None
        nodes, reference = tuple(before[:2]), before[2]
        self._add(Element(f"x{name}", nodes, values, reference, statement, (), name[0]), place)

    def needed_parameters(self) -> dict[str, Expression]:
        """A process's library defines many that we cannot read, and the circuit does not need."""
        parameters: dict[str, Expression] = {}
        uses = [(e.statement, use) for e in self.elements for use in e.values.values()]
        uses += [(e.statement, e.when) for e in self.elements if e.when]
        uses += self.nodesets.values()
        while uses:
            user, expression = uses.pop()
            for name in sorted(name for name in expression.names if name not in parameters):
                if name not in self.definitions:
                    raise user.error(f"'{name}' is not defined. Add a .param line for it.")
                text, place, statement = self.definitions[name]
                parameters[name] = place.parsed(statement, text)
                uses.append((statement, parameters[name]))
        try:
            graph = {name: expression.names for name, expression in parameters.items()}
            order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            problem = f"{' -> '.join(cycle[:10])} is circular. Break it."
            raise self.definitions[cycle[0]][2].error(problem) from None
        return {name: parameters[name] for name in order}


def _assignments(statement: Statement) -> dict[str, str]:
    before, values = split_assignments(statement.text)
    if re.match(r"\.param \w+ ?\(", statement.text):
        return {}  # A function, which is refused where it is used.
    if len(before) > 1 or not values:
        raise statement.error("write it as .param name=value.")
    return values
