"""Moves a supply to a corner's voltage, with its waveform."""

import math
import re
from collections.abc import Collection

from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import WAVEFORM, Outline, split_source
from orchestrator_circuits.spice.statements import Statement

_VALUE = re.compile(r"(?:\{[^{}]*\}|'[^']*'|[^\s,()])+")
# Which of a waveform's values are levels. The last of them is the one that the supply rests at.
_LEVELS = {
    "pwl": slice(1, None, 2), "pulse": slice(2), "exp": slice(2), "sin": slice(1),
    "sine": slice(1), "sffm": slice(1),
}  # fmt: skip


def moved_supply(
    line: Statement, outline: Outline, supply: float, is_relative: bool, sized: Collection[str]
) -> tuple[Statement, dict[str, float]]:
    """The source's new line, and the new value of its `.param`, if it has one.

    `supply` is in volts or, if it `is_relative`, in percent. Whatever the netlist derives from the
    parameter follows it.
    """
    nodes, level, rest = split_source(outline.sources[line.keyword])
    text, known = " ".join(rest), outline.values({})
    wave = re.search(rf"(?<!\S){WAVEFORM}", text)
    values = list(_VALUE.finditer(text, wave.end())) if wave else []
    end = next((n for n, x in enumerate(values) if re.match(r"ac\b|\w+=", x[0])), len(values))
    levels = values[:end][_LEVELS.get(wave[1], slice(0))] if wave else []
    has_level = level != "0" or not levels
    own = (level if has_level else levels[-1][0]).strip("{}' ")
    parameter = own if own in known and own not in sized else None
    nominal = evaluate(own, known)
    if not is_relative and levels and not (nominal and math.isfinite(nominal)):
        raise line.error("a corner in volts needs the supply's own level. Give it a DC value.")

    def moved(value: str) -> str:
        value = value.strip("{}' ")
        if parameter in outline.behind([line.reading(f"={value}")]):
            return f"{{{value}}}"
        if is_relative:
            return f"{{({value})*{supply / 100:.12g}}}"
        return f"{supply:.12g}" if value == own else f"{{({value})*{supply / nominal:.12g}}}"

    for each in reversed(levels):
        text = text[: each.start()] + moved(each[0]) + text[each.end() :]
    values_of = {parameter: nominal * supply / 100 if is_relative else supply} if parameter else {}
    if parameter and not levels:
        return line, values_of
    words = [line.keyword, *nodes, *(["dc", moved(level)] if has_level else []), text]
    return line.reading(" ".join(words).strip()), values_of
