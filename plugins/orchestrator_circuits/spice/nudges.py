"""Rewrites a deck so that one random source at a time is moved, and the others stay nominal.

A *source* is one call of a random function in one instance. The sources are numbered from 1. The
parameter `PICK` chooses one, and `NUDGE` says by how many standard deviations it moves. Each
instance passes the choice on to its subcircuit, less the number of sources that come before it.
"""

import re
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from orchestrator_circuits.spice.devices import channel_of, is_passive
from orchestrator_circuits.spice.mismatch import (
    MISMATCH_SWITCHES,
    PROCESS_SWITCHES,
    bare,
    enclosed,
    is_random,
    nominal,
    with_calls_as,
    with_draws_as,
)
from orchestrator_circuits.spice.outline import Outline, split_assignments
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import Subcircuit, gather, instance_of

PICK, NUDGE = "sized_pick_", "sized_nudge_"
_FUNCTION = re.compile(r"\.(?:func|param) (\w+) ?\(([^()]*)\) ?=? ?(.+)")


class Nudged(NamedTuple):
    statements: list[Statement]
    """The deck's own, line for line. `PICK` and `NUDGE` are still to be defined."""
    owners: list[str]
    """For each source, the device, element, model or parameter that it belongs to."""


def with_nudges(statements: Sequence[Statement]) -> Nudged:
    values = Outline(statements).values({})
    idle = [name for name in PROCESS_SWITCHES if values.get(name) == 0]
    lines = _with_parameters_inlined(_with_functions_inlined(_without(idle, statements)))
    numbering = _Numbering(varies_process=any(map(values.get, PROCESS_SWITCHES)))
    owners = numbering.sources(gather(lines, measured=False), PICK)
    rewritten = []
    for line in lines:
        if line.keyword == ".subckt" and (name := line.text.split()[1]) in numbering.picking:
            line = line.reading(f"{line.text} {pick_of(name)}=0")
        rewritten.append(numbering.changed.get(id(line)) or nominal(line))
    return Nudged(rewritten, owners)


def pick_of(subcircuit: str) -> str:
    """The parameter that chooses among a subcircuit's own sources."""
    return f"{PICK}{zlib.crc32(subcircuit.encode()):x}_"


class _Numbering:
    def __init__(self, varies_process: bool) -> None:
        self._varies_process = varies_process
        self.changed: dict[int, Statement] = {}
        """By the identity of the line that it replaces."""
        self.picking: set[str] = set()
        """The subcircuits that have sources."""
        self._known: dict[Subcircuit, list[str]] = {}

    def sources(self, body: Subcircuit, pick: str) -> list[str]:
        """Their owners, as they are called inside `body`."""
        if body not in self._known:
            owners = self._known[body] = []
            for line in body.statements:
                self.changed[id(line)] = self._numbered(line, body, pick, owners)
        return self._known[body]

    def _numbered(
        self, line: Statement, body: Subcircuit, pick: str, owners: list[str]
    ) -> Statement:
        def moved(owner: str, function: str, arguments: list[str]) -> str:
            is_shared = self._varies_process and body.parent is None and line.text[0] == "."
            owners.append("process" if is_shared else owner)
            middle, spread, sigmas, *_ = (f"({each})" for each in (*arguments, "1", "1"))
            deviation = f"{spread}/{3**0.5 if 'unif' in function else sigmas}"
            deviation += f"*{middle}" if function in ("gauss", "unif") else ""
            return f"{middle}+{deviation}*{NUDGE}*({pick}=={len(owners)})"

        if line.keyword == ".param" and is_random(line):
            parts = (
                with_draws_as(line.reading(f".param {name}={text}"), partial(moved, name)).text
                for name, text in split_assignments(line.text)[1].items()
            )
            return line.reading(".param" + "".join(x.removeprefix(".param") for x in parts))
        changed = with_draws_as(line, partial(moved, line.model or line.keyword))
        if line.text[0] != "x":
            return changed
        inner, name = instance_of(line, body)[0], split_assignments(line.text)[0][-1]
        if inside := self.sources(inner, pick_of(name)):
            self.picking.add(name)
            changed = changed.reading(f"{changed.text} {pick_of(name)}={{{pick}-{len(owners)}}}")
            is_device = channel_of(inner) or is_passive(inner)
            owners += [line.keyword if is_device else f"{line.keyword}.{each}" for each in inside]
        return changed


def _without(idle: Sequence[str], statements: Sequence[Statement]) -> list[Statement]:
    """Without the draws that these switches for process variation multiply by 0."""

    def is_idle(line: Statement) -> bool:
        is_mismatch = any(name in line.text for name in MISMATCH_SWITCHES)
        return not is_mismatch and any(name in line.text for name in idle)

    return [nominal(each) if is_random(each) and is_idle(each) else each for each in statements]


def _with_functions_inlined(statements: Sequence[Statement]) -> list[Statement]:
    """Each call of a function of the user's that draws is a source."""
    lines = list(statements)
    for index in range(len(lines)):
        if (match := _FUNCTION.fullmatch(lines[index].text)) and is_random(lines[index]):
            names, body = re.findall(r"\w+", match[2]), bare(match[3])

            def applied(
                _: str, given: list[str], names: list[str] = names, body: str = body
            ) -> str:
                known = {name: f"({text})" for name, text in zip(names, given, strict=False)}
                return re.sub(r"(?<![\w.])\w+", lambda word: known.get(word[0], word[0]), body)

            call, own = re.compile(rf"\b({match[1]}) ?\("), nominal(lines[index])
            lines = [
                each.reading(with_calls_as(each.text, call, applied))
                if match[1] in each.text
                else each
                for each in lines
            ]
            lines[index] = own
    return lines


def _with_parameters_inlined(statements: Sequence[Statement]) -> list[Statement]:
    """ngspice draws a random top-level parameter anew at each use, so each use is a source.

    Its uses in other top-level parameters count as one, since a kit has thousands of those.
    """
    tops = {id(head): head for head, *_ in blocks(statements) if head.keyword == ".param"}
    pairs = [pair for head in tops.values() for pair in split_assignments(head.text)[1].items()]
    formulas = {name: bare(text) for name, text in pairs if is_random(Statement(text, "", 0))}
    if not formulas:
        return list(statements)
    use = re.compile(rf"(?<![\w.])(?<!^)({'|'.join(formulas)})(?![\w.])(?! ?=(?!=))")
    shared = {name for _, text in pairs for name in use.findall(f" {text}")}

    def rewritten(line: Statement) -> Statement:
        text = line.text
        if id(line) in tops:
            return line if shared & split_assignments(text)[1].keys() else nominal(line)
        return line.reading(use.sub(lambda x: enclosed(formulas[x[0]], text[: x.start()]), text))

    return list(map(rewritten, statements))
