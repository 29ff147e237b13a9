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
_DRAW = re.compile(r"\b(a?gauss|a?unif|limit) ?\(")
_OWN_DRAW = re.compile(rf"\.(func|param) {_DRAW.pattern}")
"""A netlist's own definition of one of those."""


def without_mismatch(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """With the switches off, and each random function replaced by its nominal value."""
    return tuple(map(nominal, with_parameters(statements, dict.fromkeys(SWITCHES, 0))))


def without_seed(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """Without `.option seed=`, after which every `reset` would draw the same die."""
    return tuple(
        each.reading(re.sub(r" seed ?= ?\S+", "", each.text))
        if each.keyword.startswith(".opt") and "seed" in each.text
        else each
        for each in statements
    )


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
    if not ("gauss" in text or "unif" in text or "limit" in text) or _OWN_DRAW.match(text):
        return False
    return (
        with_calls_as(text, _DRAW, lambda name, given: "" if _draws(name, given) else None) != text
    )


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
    return statement.reading(
        with_calls_as(text, _DRAW, lambda *call: formula(*call) if _draws(*call) else None)
    )


def with_calls_as(
    text: str, opening: re.Pattern[str], formula: Callable[[str, list[str]], str | None]
) -> str:
    """`opening` matches a function's name, as its group, up to the parenthesis.

    Each call becomes the `formula` of that name and its arguments, unless this is None.
    """
    for call in reversed(list(opening.finditer(text))):
        depth, cuts = 1, [call.end() - 1]
        for at in range(call.end(), len(text)):
            depth += (text[at] == "(") - (text[at] == ")")
            if depth == 0 or (text[at] == "," and depth == 1):
                cuts.append(at)
            if depth == 0:
                head, arguments = (
                    text[: call.start()],
                    [text[a + 1 : b].strip() for a, b in pairwise(cuts)],
                )
                if (new := formula(call[1], arguments)) is not None:
                    text = head + enclosed(new, head) + text[at + 1 :]
                break
    return text


def _draws(function: str, arguments: list[str]) -> bool:
    """With three arguments, `limit` only clamps a value."""
    return function != "limit" or len(arguments) == 2


def bare(value: str) -> str:
    """An expression without its quotes or braces, to stand inside another."""
    return value.strip("'").translate(_PARENTHESES)


def enclosed(formula: str, head: str) -> str:
    """As it must be written after `head`, the beginning of its line."""
    is_outside = head.count("{") == head.count("}") and head.count("'") % 2 == 0
    return f"{{{formula}}}" if is_outside and not head.startswith("b") else f"({formula})"
