"""Turns a kit's random variation off, so that a design has one result."""

import re
from collections.abc import Sequence

from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import Outline, split_assignments, with_parameters
from orchestrator_circuits.spice.statements import Statement

MISMATCH_SWITCHES = ("sw_stat_mismatch", "mc_mm_switch")
SWITCHES = (*MISMATCH_SWITCHES, "sw_stat_global", "mc_pr_switch")
"""gf180's and sky130's, for mismatch and for variation of the process."""
_PARENTHESES = str.maketrans("{}", "()")
_DRAW = re.compile(r"\ba?(?:gauss|unif) ?\(")


def without_mismatch(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """With the switches off, and each random function replaced by its nominal value."""
    return tuple(
        each.reading(_nominal(each.text)) if _draws(each) else each
        for each in with_parameters(statements, dict.fromkeys(SWITCHES, 0))
    )


def sources_of_mismatch(statements: Sequence[Statement]) -> list[str]:
    """The switches that are on or, in a deck that has none, the first line that draws a number."""
    outline = Outline(statements)
    values = outline.values({})
    if switches := [name for name in SWITCHES if name in outline.parameters]:
        return [name for name in switches if evaluate(outline.parameters[name], values) != 0]
    return [f"{each.file}, line {each.line}" for each in statements if _draws(each)][:1]


def _draws(statement: Statement) -> bool:
    text = statement.text
    is_definition = re.match(r"\.(func|param) \w+ ?\(", text)
    return ("gauss" in text or "unif" in text) and not is_definition and bool(_DRAW.search(text))


def _nominal(text: str) -> str:
    """A draw's first argument is its nominal value."""
    before, values = split_assignments(text)
    if before == [".param"]:
        # ngspice takes a line that draws as `a = {1} + agauss(...)`, and no other line so.
        whole = {key: value.strip("'").translate(_PARENTHESES) for key, value in values.items()}
        text = " ".join([".param", *(f"{key}={{{value}}}" for key, value in whole.items())])
    for draw in reversed(list(_DRAW.finditer(text))):
        depth, comma = 1, None
        for at in range(draw.end(), len(text)):
            depth += (text[at] == "(") - (text[at] == ")")
            if text[at] == "," and depth == 1:
                comma = comma or at
            if depth == 0:
                head, nominal = text[: draw.start()], text[draw.end() : comma or at].strip()
                is_bare = head.count("{") == head.count("}") and head.count("'") % 2 == 0
                opening, closing = "{}" if is_bare and not text.startswith("b") else "()"
                text = f"{head}{opening}{nominal}{closing}{text[at + 1 :]}"
                break
    return text
