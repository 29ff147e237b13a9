"""Follows `.if`, `.elseif`, `.else` and `.endif`."""

import re
from collections.abc import Callable, Iterator, Sequence

from orchestrator_circuits.spice.expressions import Expression, apply, constant
from orchestrator_circuits.spice.statements import Statement

_BRANCH = re.compile(r"\.(if|elseif|else|endif)\b ?(.*)")
_ALWAYS = constant(1.0)
_MAX_BRANCHES = 100


def under_conditions(
    statements: Sequence[Statement],
    outer: Expression | None,
    parse: Callable[[Statement, str], Expression],
) -> Iterator[tuple[Statement, Expression | None]]:
    """Every other statement, with an expression that is 1 where it counts, and else 0.

    That is `outer` for those that stand in no branch.
    """
    # For each open `.if`: its line, the condition around it, and the tests of its branches so far.
    opened: list[tuple[Statement, Expression | None, list[Expression]]] = []
    when = outer
    for statement in statements:
        if not (branch := _BRANCH.fullmatch(statement.text)):
            yield statement, when
            continue
        if branch[1] == "if":
            opened.append((statement, when, []))
        elif not opened:
            raise statement.error("no .if is open here. Remove the line.")
        if len(opened) > _MAX_BRANCHES:
            raise statement.error(f"an .if may nest at most {_MAX_BRANCHES} deep.")
        if branch[1] == "endif":
            when = opened.pop()[1]
            continue
        _, around, tests = opened[-1]
        tests.append(_ALWAYS if branch[1] == "else" else parse(statement, branch[2]))
        when = apply(_is_first_to_hold, around or _ALWAYS, *tests)
    if opened:
        raise opened[-1][0].error("it has no .endif. Add one.")


def _is_first_to_hold(around: float, *tests: float) -> float:
    """1 if `around` and the last test hold and no earlier test does, and else 0."""
    for earlier in tests[:-1]:
        around = around * (earlier == 0)
    return around * (tests[-1] != 0)
