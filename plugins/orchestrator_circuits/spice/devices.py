"""Tells a kit's devices from the user's own subcircuits.

A kit's device has expressions, bins and models of its own. It is not taken apart: ngspice
tabulates it from the outside, with the arguments of its instance.
"""

import re
from collections.abc import Iterator, Set
from functools import lru_cache

from orchestrator_circuits.spice.conditions import under_conditions
from orchestrator_circuits.spice.elements import NODES, NeedsNgspiceError, parse_element
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.outline import nodes_of, split_assignments
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import Subcircuit, instance_of


def own_parameters(body: Subcircuit) -> dict[str, str]:
    """A subcircuit's defaults and its `.param` values, since an instance may set either."""
    own = dict(body.defaults)
    for line in body.statements:
        if line.keyword == ".param" and not re.match(r"\.param \w+ ?\(", line.text):
            own |= split_assignments(line.text)[1]
    return own


@lru_cache(maxsize=256)
def is_plain(body: Subcircuit) -> bool:
    """Whether the table simulator can read every line of it."""
    try:
        for text in own_parameters(body).values():
            parse_expression(text)
        for line, _ in under_conditions(body.statements, None, lambda _, x: parse_expression(x)):
            if line.keyword[0] in NODES:
                parse_element(line)
                if line.keyword[0] in "rc" and modelled(line, body):
                    return False
            elif line.keyword[0] == "x":
                inner, _, given = instance_of(line, body)
                if given.keys() - own_parameters(inner).keys():
                    return False
            elif line.keyword != ".param":
                return False
    except (ValueError, NeedsNgspiceError):
        return False
    return True


def channel_of(body: Subcircuit) -> Statement | None:
    """The MOSFET of a subcircuit that is one transistor: drain, gate, source and bulk."""
    channels = [line for line in body.statements if line.keyword[0] == "m"]
    if len(body.ports) != 4 or len(channels) != 1 or not set(_kinds(body)) <= set("mrd"):
        return None
    nodes = channels[0].text.split()[1:5]
    is_in_order = nodes[1:2] == body.ports[1:2] and all(
        node == port or node not in body.ports
        for node, port in zip(nodes, body.ports, strict=False)
    )
    return channels[0] if is_in_order and "".join(_kinds(body)).count("m") == 1 else None


def is_passive(body: Subcircuit) -> bool:
    return len(body.ports) in (2, 3, 4) and set(_kinds(body)) <= set("rcd")


def models_of(name: str, body: Subcircuit | None) -> tuple[Statement, ...]:
    """The lines of the model that an element in `body` means by this name."""
    while body is not None:
        if lines := tuple(each for each in body.statements if each.model == name):
            return lines
        body = body.parent
    return ()


def modelled(line: Statement, body: Subcircuit) -> bool:
    """Whether a resistor or a capacitor names a model, as in `r1 a b poly w=1 l=10`."""
    return any(models_of(word, body) for word in line.text.split()[3:5] if "=" not in word)


def touches(body: Subcircuit, nodes: Set[str]) -> bool:
    """Whether it has a pin on one of these global nodes, which no port would show."""
    return any(nodes & set(nodes_of(line)) for line in _elements(body))


def _kinds(body: Subcircuit) -> Iterator[str]:
    return (line.text[0] for line in _elements(body) if line.text[0] != "x")


def _elements(body: Subcircuit) -> Iterator[Statement]:
    for line in (each for each in body.statements if each.text[0] != "."):
        yield line
        if line.text[0] == "x":
            yield from _elements(instance_of(line, body)[0])
