"""Finds a netlist's subcircuits, and refuses one that would be endless or huge when flattened."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.toolkit.support import unknown
from orchestrator_circuits.spice import kits
from orchestrator_circuits.spice.outline import split_assignments
from orchestrator_circuits.spice.statements import Statement, needs_osdi

MAX_NESTING = 16
MAX_FLAT_LINES = 100_000
_PLAIN = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?[a-z]*")


@dataclass(eq=False)
class Subcircuit:
    """A `.subckt`, or the top level of a netlist."""

    parent: "Subcircuit | None" = None
    ports: list[str] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    children: dict[str, "Subcircuit"] = field(default_factory=dict)


def gather(statements: Sequence[Statement], measured: bool = True) -> Subcircuit:
    """The top level, with the definitions as its children.

    `measured` checks its flattened size. Turn that off for a part of a deck, whose instances may
    be of subcircuits that are defined elsewhere.
    """
    top = body = Subcircuit()
    opened: list[Statement] = []
    for statement in statements:
        if statement.keyword == ".subckt":
            before, defaults = split_assignments(statement.text)
            if len(before) < 2:
                raise statement.error("write it as .subckt NAME PORT...")
            if len(opened) == MAX_NESTING:
                raise statement.error(f"subcircuits may nest at most {MAX_NESTING} deep.")
            inner = Subcircuit(body, before[2:], defaults)
            body.children.setdefault(before[1], inner)  # ngspice too keeps the first
            body = inner
            opened.append(statement)
        elif statement.keyword == ".ends":
            if body.parent is None:
                raise statement.error("no .subckt is open here. Remove the line.")
            body = body.parent
            opened.pop()
        else:
            body.statements.append(statement)
    if opened:
        raise opened[-1].error("it has no .ends. Add one.")
    if measured:
        _measure(top, (), {})
    return top


def instance_of(
    statement: Statement, body: Subcircuit
) -> tuple[Subcircuit, list[str], dict[str, str]]:
    """An X line's subcircuit, nodes and parameters."""
    before, given = split_assignments(statement.text)
    known: list[str] = []
    within: Subcircuit | None = body
    while within is not None and before[-1:] and before[-1] not in within.children:
        known += within.children
        within = within.parent
    if within is None or len(before) < 2:
        name = "".join(before[-1:])
        if not known and (advice := kits.advice(name)):
            raise statement.error(f"no .lib line loads the device '{name}'.{advice}")
        if name.startswith(("sg13_", "npn13g2")):
            raise needs_osdi(statement)
        raise statement.error(str(unknown("subcircuit", name, known)))
    inner, nodes = within.children[before[-1]], before[1:-1]
    if len(nodes) != len(inner.ports):
        raise statement.error(f"'{before[-1]}' has {len(inner.ports)} ports, not {len(nodes)}.")
    return inner, nodes, given


def computed_in_order(own: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    """An instance's parameters that are no plain numbers, as ngspice takes them.

    That is the subcircuit's own order, except that a default comes after those that it reads.
    """
    depths = dict.fromkeys(own, 0)
    reads = {x: set(re.findall(r"\b[a-z_]\w*", own[x])) & own.keys() - {x} for x in own}
    for _ in range(min(len(own), MAX_NESTING)):
        depths = {x: max((depths[other] + 1 for other in reads[x]), default=0) for x in own}
    texts = {**own, **given}
    return [x for x in sorted(own, key=depths.__getitem__) if not _PLAIN.fullmatch(texts[x])]


def _measure(
    body: Subcircuit, callers: tuple[Subcircuit, ...], sizes: dict[Subcircuit, tuple[int, int]]
) -> tuple[int, int]:
    """The lines and parameters of a flattened subcircuit, and how deep it nests."""
    lines, depth = len(body.defaults), 0
    for statement in body.statements:
        lines += max(statement.text.count("="), 1) if statement.keyword == ".param" else 1
        if statement.keyword[0] == "x":
            inner = instance_of(statement, body)[0]
            if inner is body or inner in callers:
                raise statement.error("the subcircuit contains itself. Remove the cycle.")
            if inner not in sizes and len(callers) < MAX_NESTING:
                sizes[inner] = _measure(inner, (*callers, body), sizes)
            more, below = sizes.get(inner, (0, MAX_NESTING))
            lines, depth = lines + more, max(depth, below + 1)
            if len(callers) + depth > MAX_NESTING:
                raise statement.error(f"subcircuits may nest at most {MAX_NESTING} deep.")
        if lines > MAX_FLAT_LINES:
            raise statement.error(
                f"with its subcircuits flattened, a netlist may have {MAX_FLAT_LINES:,} lines."
            )
    return lines, depth
