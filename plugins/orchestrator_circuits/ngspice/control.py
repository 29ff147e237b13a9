"""Picks the commands of a `.control` block that a testbench's results need.

Only analyses, measures and a few settings ever run. What prints, plots or writes is passed over.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from orchestrator_circuits.spice.statements import Statement

ANALYSES = ("op", "ac", "dc", "tran", "noise", "tf")
_RESULTS = ("let", "meas", "measure")
_CHANGES = ("alter", "reset", "option", "options", "setplot")
_ANGLES = re.compile(r"set units ?= ?degrees|unset units")
# These would change what the later commands give, so they cannot just be passed over.
_UNSUPPORTED = (
    *("alterparam", "altermod", "foreach", "while", "dowhile", "repeat", "if", "goto", "stop"),
    *("source", "load", "linearize", "fft", "spec", "psd", "pz", "sens", "disto", "sp", "pss"),
)
_PLOT = re.compile(r"\b(op|ac|dc|tran|noise|tf)\d+\.\w|^setplot")


@dataclass
class Analysis:
    """An analysis and the commands up to the next. The first has only commands."""

    command: Statement | None = None
    lines: list[Statement] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.command.keyword.lstrip(".") if self.command else ""


def result_of(line: Statement) -> str | None:
    """The name that a `let`, a `meas` or a `.meas` defines."""
    match = re.match(r"(?:let|\.?meas\w* \w+) (\w+)", line.text)
    return match[1] if match else None


def changes_results(line: Statement) -> bool:
    """Whether with this command the `.meas` lines may give other values than on their own."""
    return line.keyword in (*ANALYSES, *_CHANGES, *_UNSUPPORTED, "set")


def analyses(commands: Sequence[Statement], requests: Sequence[Statement]) -> list[Analysis]:
    """In the order that ngspice takes them. Each analysis is followed by its `.meas` lines."""
    dotted = {each.keyword[1:]: each for each in requests if each.keyword[1:] in ANALYSES}
    measures = [each for each in requests if each.keyword.startswith(".meas")]
    found = [Analysis()]

    def begin(command: Statement) -> None:
        kind = [command.keyword.lstrip(".")]
        found.append(Analysis(command, [x for x in measures if x.text.split()[1:2] == kind]))

    for line in commands:
        if line.keyword == "run":
            for command in dotted.values():
                begin(command)
        elif line.keyword in ANALYSES:
            begin(line)
        elif line.keyword in (*_RESULTS, *_CHANGES, *_UNSUPPORTED) or _ANGLES.fullmatch(line.text):
            found[-1].lines.append(line)
    for kind in [kind for kind in dotted if all(analysis.kind != kind for analysis in found)]:
        begin(dotted[kind])
    for line in measures:
        if len(words := line.text.split()) < 4:
            raise line.error("write it as .meas ANALYSIS NAME ...")
        if all(analysis.kind != words[1] for analysis in found):
            raise line.error(f"the netlist has no .{words[1]} line for it. Add one.")
    return found


def needed(every: Sequence[Analysis], wanted: Collection[str]) -> list[Analysis]:
    """Without the results that nothing wanted reads, and the analyses that only those need."""
    names, kept = set(wanted), list[Analysis]()
    reads_plots = any(_PLOT.search(line.text) for analysis in every for line in analysis.lines)
    for analysis in reversed(every):
        lines: list[Statement] = []
        is_read = analysis.kind == "noise" and any(name.endswith("noise_total") for name in names)
        for line in reversed(analysis.lines):
            if (name := result_of(line)) in names:
                names.update(re.findall(r"[a-z_]\w*", line.text))
                is_read = True
            if name in names or (name is None and (is_read or kept)):
                lines.insert(0, line)
        if lines or is_read or (reads_plots and kept):
            kept.insert(0, Analysis(analysis.command if is_read or reads_plots else None, lines))
    for line in (line for analysis in kept for line in analysis.lines):
        if line.keyword in _UNSUPPORTED:
            raise line.error(
                f"'{line.keyword}' is not run, and a spec's value could depend on it. A testbench "
                f"may have {', '.join((*ANALYSES, 'run', 'meas', 'let', 'alter', 'option'))}."
            )
    return kept
