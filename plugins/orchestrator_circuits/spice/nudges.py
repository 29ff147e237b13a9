"""Rewrites a deck so that one random source at a time is moved, and the others stay nominal.

A *source* is one call of a random function in one instance. The sources are numbered from 1. The
parameter `PICK` chooses one, and `NUDGE` says by how many standard deviations it moves. Each
instance passes the choice on to its subcircuit, less the number of sources that come before it.
"""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator_circuits.spice.devices import channel_of, is_passive
from orchestrator_circuits.spice.mismatch import (
    MISMATCH_SWITCHES,
    PROCESS_SWITCHES,
    bare,
    enclosed,
    is_random,
    nominal,
    with_draws_as,
)
from orchestrator_circuits.spice.outline import Outline, split_assignments
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import Subcircuit, gather, instance_of

PICK, NUDGE = "sized_pick_", "sized_nudge_"


class Nudged(NamedTuple):
    statements: list[Statement]
    """The deck's own, line for line. `PICK` and `NUDGE` are still to be defined."""
    owners: list[str]
    """For each source, the device, element, model or parameter that it belongs to."""


def with_nudges(statements: Sequence[Statement]) -> Nudged:
    lines = _inlined(_without_idle_draws(statements))
    numbering = _Numbering()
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
    def __init__(self) -> None:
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
        def moved(function: str, arguments: list[str]) -> str:
            owners.append(_owner(line))
            middle, spread, sigmas, *_ = (f"({each})" for each in (*arguments, "1", "1"))
            deviation = f"{spread}/{sigmas if 'gauss' in function else 3**0.5}"
            deviation += "" if function[0] == "a" else f"*{middle}"
            return f"{middle}+{deviation}*{NUDGE}*({pick}=={len(owners)})"

        changed = with_draws_as(line, moved)
        if line.text[0] != "x":
            return changed
        inner, name = instance_of(line, body)[0], split_assignments(line.text)[0][-1]
        if inside := self.sources(inner, pick_of(name)):
            self.picking.add(name)
            changed = changed.reading(f"{changed.text} {pick_of(name)}={{{pick}-{len(owners)}}}")
            is_device = channel_of(inner) or is_passive(inner)
            owners += [line.keyword if is_device else f"{line.keyword}.{each}" for each in inside]
        return changed


def _owner(line: Statement) -> str:
    if line.keyword == ".param":
        pairs = split_assignments(line.text)[1].items()
        return "/".join(name for name, text in pairs if is_random(line.reading(text)))
    return line.model or line.keyword


def _without_idle_draws(statements: Sequence[Statement]) -> list[Statement]:
    """Without those that a switch for process variation multiplies by 0."""
    values = Outline(statements).values({})
    idle = [name for name in PROCESS_SWITCHES if values.get(name) == 0]

    def is_idle(line: Statement) -> bool:
        is_mismatch = any(name in line.text for name in MISMATCH_SWITCHES)
        return not is_mismatch and any(name in line.text for name in idle)

    return [nominal(each) if is_random(each) and is_idle(each) else each for each in statements]


def _inlined(statements: Sequence[Statement]) -> list[Statement]:
    """ngspice draws a random top-level parameter anew at each use, so each use is a source."""
    lines, formulas = list[Statement](), dict[str, str]()
    for head, *rest in blocks(statements):
        if head.keyword == ".param" and is_random(head):
            pairs = split_assignments(head.text)[1].items()
            formulas |= {name: bare(text) for name, text in pairs if is_random(head.reading(text))}
            head = nominal(head)
        lines += [head, *rest]
    if not formulas:
        return lines
    use = re.compile(rf"(?<![\w.])(?<!^)({'|'.join(formulas)})(?![\w.])(?! ?=(?!=))")

    def written_out(text: str) -> str:
        return use.sub(lambda name: enclosed(formulas[name[0]], text[: name.start()]), text)

    for name, formula in formulas.items():
        formulas[name] = written_out(f"{{{formula}}}")[1:-1]
    return [
        each.reading(written_out(each.text)) if use.search(each.text) else each for each in lines
    ]
