"""Puts elements into a netlist's top level, or into the body of one of its subcircuits."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from orchestrator_circuits.spice.outline import split_assignments
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import MAX_BYTES, Statement
from orchestrator_circuits.spice.text_files import read_text

_CONDITIONS = (".if", ".else", ".endif")


def sheet_as_subcircuit(
    netlist: Sequence[Statement], path: Path, name: str
) -> tuple[Statement, ...]:
    """A definition of `name`, if that is the top-level sheet of an xschem netlist. Else nothing.

    xschem writes the sheet's elements at the top level, and its `.subckt` line as a comment.
    """
    text = "\n".join(" ".join(line.split()) for line in read_text(path, MAX_BYTES).splitlines())
    head = re.search(rf"^\*\*\.subckt {re.escape(name)}( .*(\n\*\+.*)*)", text, re.I | re.M)
    if head is None:
        return ()
    line = text.count("\n", 0, head.start()) + 1
    written = " ".join([".subckt", name, *head[1].replace("*+", " ").split()])
    opening = Statement(written.lower(), str(path), line, original=written)
    body = (block[0] for block in blocks(netlist) if _is_of_a_body(block[0]))
    return (opening, *body, opening.reading(".ends"))


def with_top_level(
    netlist: Sequence[Statement], extra: Sequence[Statement]
) -> tuple[Statement, ...]:
    """Adds the elements of `extra`. Each replaces any of its name, which puts a wire in series."""
    elements = [block[0] for block in blocks(extra) if _is_of_a_body(block[0])]
    names = {each.keyword for each in elements if each.text[0] != "."}
    return (*chain(*(x for x in blocks(netlist) if x[0].keyword not in names)), *elements)


def with_subcircuits(
    statements: Sequence[Statement], extra: Sequence[Statement], filled: str | None
) -> tuple[Statement, ...]:
    """Each subcircuit of `extra` replaces any of its name, and its elements go into `filled`."""
    new = {name: block for block in blocks(extra) if (name := _subcircuit(block[0]))}
    changed: list[Statement] = []
    for block in blocks(statements):
        if (name := _subcircuit(block[0])) in new:
            block = (_in_order_of(block[0], new[name][0]), *new[name][1:])
        if name == filled:
            block = (block[0], *with_top_level(block[1:-1], extra), block[-1])
        changed += block
    return tuple(changed)


def new_definitions(extra: Sequence[Statement], deck: Sequence[Statement]) -> tuple[Statement, ...]:
    """The rest of `extra`: its parameters, its models, and the subcircuits that `deck` lacks."""
    known = subcircuits(deck)
    rest = (x for x in blocks(extra) if not (_is_of_a_body(x[0]) or _subcircuit(x[0]) in known))
    return tuple(chain(*rest))


def subcircuits(statements: Sequence[Statement]) -> set[str]:
    return {_subcircuit(block[0]) for block in blocks(statements)} - {""}


def _in_order_of(old: Statement, new: Statement) -> Statement:
    """The `new` heading. Layout extraction may list the same ports in another order, and the
    instances are written for the `old` one."""
    wanted, given = (split_assignments(each.text)[0] for each in (old, new))
    if wanted == given or sorted(wanted) != sorted(given):
        return new
    return new.reading(" ".join([*wanted, *new.text.split()[len(given) :]]))


def _subcircuit(statement: Statement) -> str:
    """The name that a `.subckt` line defines. It is empty for any other line."""
    return "".join(statement.text.split()[1:2]) if statement.keyword == ".subckt" else ""


def _is_of_a_body(statement: Statement) -> bool:
    return statement.text[0] != "." or statement.text.startswith(_CONDITIONS)
