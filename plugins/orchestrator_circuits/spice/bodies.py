"""Puts elements into a netlist's top level, or into the body of one of its subcircuits."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import MAX_BYTES, Statement
from orchestrator_circuits.spice.text_files import read_text

_CONDITIONS = (".if", ".else", ".endif")


def with_sheet_as_subcircuit(
    netlist: Sequence[Statement], path: Path, name: str
) -> tuple[Statement, ...]:
    """Also defines the subcircuit `name`, if that is the top-level sheet of an xschem netlist.

    xschem writes the sheet's elements at the top level, and its `.subckt` line as a comment.
    """
    text = read_text(path, MAX_BYTES)
    head = re.search(rf"^\*\*\.subckt +{re.escape(name)}( .*(\n\*\+.*)*)", text, re.I | re.M)
    if head is None or any(_defines(each, name) for each in netlist):
        return tuple(netlist)
    line = text.count("\n", 0, head.start()) + 1
    written = " ".join([".subckt", name, *head[1].replace("*+", " ").split()])
    opening = Statement(written.lower(), str(path), line, original=written)
    body = (block[0] for block in blocks(netlist) if _is_of_a_body(block[0]))
    return (*netlist, opening, *body, opening.reading(".ends"))


def overlaid(
    netlist: Sequence[Statement], extra: Sequence[Statement], subcircuit: str | None
) -> tuple[Statement, ...]:
    """Adds the `extra` elements to the `subcircuit`, or with None to the top level.

    An extra element replaces the one of the same name. That lets a user move a pin to a new
    node, and so put a wire's resistance in series with it.
    """
    elements = [block[0] for block in blocks(extra) if _is_of_a_body(block[0])]
    names = {each.keyword for each in elements if each.text[0] != "."}

    def without_namesakes(body: Sequence[Statement]) -> list[Statement]:
        return [each for block in blocks(body) if block[0].keyword not in names for each in block]

    if subcircuit is None:
        return (*without_namesakes(netlist), *extra)
    changed = (
        (block[0], *without_namesakes(block[1:-1]), *elements, block[-1])
        if _defines(block[0], subcircuit)
        else block
        for block in blocks(netlist)
    )
    definitions = (block for block in blocks(extra) if not _is_of_a_body(block[0]))
    return tuple(chain(*changed, *definitions))


def _defines(statement: Statement, subcircuit: str) -> bool:
    return statement.keyword == ".subckt" and statement.text.split()[1:2] == [subcircuit]


def _is_of_a_body(statement: Statement) -> bool:
    return statement.text[0] != "." or statement.text.startswith(_CONDITIONS)
