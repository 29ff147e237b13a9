"""Writes out what `m=` on an instance does to a subcircuit that has an `m=` inside.

In the HSPICE mode that sky130 asks for, ngspice multiplies the two. In its usual mode the outer one
replaces the inner. Written out, a sized netlist gives the same values with any `.spiceinit`.
"""

import re
from collections.abc import Iterator, Sequence

from orchestrator_circuits.spice.outline import split_assignments
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import Statement

_MULTIPLIER = re.compile(r" m ?= ?(\{[^}]*\}|'[^']*'|\S+)")
_MULTIPLIED = "cdfgijlmqrxz"


def multiplied_subcircuits(statements: Sequence[Statement]) -> set[str]:
    """The names of those that some instance gives an `m=`."""
    instances = (split_assignments(each.text) for each in statements if each.text[0] == "x")
    return {before[-1] for before, given in instances if "m" in given}


def with_products(statements: Sequence[Statement], names: set[str]) -> Iterator[Statement]:
    for head, *body in blocks(statements):
        devices = [each for each in body if each.text[0] in _MULTIPLIED]
        heads = [each for each in (head, *body) if each.keyword in (".subckt", ".param")]
        if not (
            head.keyword == ".subckt"
            and head.text.split()[1] in names
            and any(_MULTIPLIER.search(each.text) for each in devices)
            and not any(_MULTIPLIER.search(each.text) for each in heads)
            and sum(each.keyword == ".subckt" for each in heads) == 1
        ):
            yield from (head, *body)
            continue
        yield head.reading(f"{head.text} m=1")
        for each in body:
            own = _MULTIPLIER.search(each.text)
            factor = own[1].strip("{}'") if own else "1"
            product = f"{_MULTIPLIER.sub('', each.text)} m={{({factor})*m}}"
            yield each.reading(product) if each.text[0] in _MULTIPLIED else each
