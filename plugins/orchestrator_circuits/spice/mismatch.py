"""Finds a deck's random functions, and turns them off so that a design has one result."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import Outline, split_assignments, with_parameters
from orchestrator_circuits.spice.statements import Statement

# The names are gf180's and sky130's.
MISMATCH_SWITCHES = ("sw_stat_mismatch", "mc_mm_switch")
PROCESS_SWITCHES = ("sw_stat_global", "mc_pr_switch")
SWITCHES = (*MISMATCH_SWITCHES, *PROCESS_SWITCHES)
_PARENTHESES = str.maketrans("{}", "()")
_DRAW = re.compile(r"\b(a?(?:gauss|unif)) ?\(")


def without_mismatch(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """With the switches off, and each random function replaced by its nominal value."""
    return tuple(map(nominal, with_parameters(statements, dict.fromkeys(SWITCHES, 0))))


def sources_of_mismatch(statements: Sequence[Statement]) -> list[str]:
    """The switches that are on or, in a deck that has none, the first line that draws a number."""
    outline = Outline(statements)
    values = outline.values({})
    if switches := [name for name in SWITCHES if name in outline.parameters]:
        return [name for name in switches if evaluate(outline.parameters[name], values) != 0]
    return [f"{each.file}, line {each.line}" for each in statements if is_random(each)][:1]


def is_random(statement: Statement) -> bool:
    """Whether the line calls a random function."""
    text = statement.text
    is_definition = re.match(r"\.(func|param) \w+ ?\(", text)
    return ("gauss" in text or "unif" in text) and not is_definition and bool(_DRAW.search(text))


def nominal(statement: Statement) -> Statement:
    """A random function's first argument is its nominal value."""
    return with_draws_as(statement, lambda function, arguments: arguments[0])


def with_draws_as(statement: Statement, formula: Callable[[str, list[str]], str]) -> Statement:
    """Each call of a random function becomes the `formula` of its name and its arguments."""
    if not is_random(statement):
        return statement
    before, values = split_assignments(text := statement.text)
    if before == [".param"]:
        # ngspice takes a line that draws as `a = {1} + agauss(...)`, and no other line so.
        text = " ".join([".param", *(f"{key}={{{bare(value)}}}" for key, value in values.items())])
    for draw in reversed(list(_DRAW.finditer(text))):
        depth, cuts = 1, [draw.end() - 1]
        for at in range(draw.end(), len(text)):
            depth += (text[at] == "(") - (text[at] == ")")
            if depth == 0 or (text[at] == "," and depth == 1):
                cuts.append(at)
            if depth == 0:
                arguments = [text[a + 1 : b].strip() for a, b in pairwise(cuts)]
                head = text[: draw.start()]
                text = head + enclosed(formula(draw[1], arguments), head) + text[at + 1 :]
                break
    return statement.reading(text)


def bare(value: str) -> str:
    """An expression without its quotes or braces, to stand inside another."""
    return value.strip("'").translate(_PARENTHESES)


def enclosed(formula: str, head: str) -> str:
    """As it must be written after `head`, the beginning of its line."""
    is_outside = head.count("{") == head.count("}") and head.count("'") % 2 == 0
    return f"{{{formula}}}" if is_outside and not head.startswith("b") else f"({formula})"
