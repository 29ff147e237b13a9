"""Turns a deck's analyses, `.meas` lines and `.control` block into commands.

A command could do more than a netlist may, so each is rebuilt from a small alphabet: no quotes,
substitutions or redirections. In a `.meas` line, names become ours and parameters their values.
"""

import logging
import re
from collections.abc import Collection, Mapping

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.ngspice import control, scripts
from orchestrator_circuits.ngspice.scripts import FAILED, unless
from orchestrator_circuits.spice.expressions import parse_expression, parse_number
from orchestrator_circuits.spice.outline import NOISE_TOTALS, words
from orchestrator_circuits.spice.statements import Statement

_SAFE = re.compile(r"[a-z0-9_.#@\[\]()+\-*/^,= ]*")
_log = logging.getLogger(__name__)
_TERM = re.compile(
    r"(?P<probe>\b[vi](?:db|m|p|r|i)?\([^()]*\)|@[\w.]+\[\w+\])"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?[a-z]*)"
    r"|(?P<name>[a-z_]\w*+)(?! ?\()"
)


def scripted_decks(circuit: Circuit) -> list[Deck]:
    """The first corner's decks whose own analyses measure a spec."""
    corner, specs = circuit.corners[0], circuit.description.specs
    is_own = any(specs[name].testbench is None for name in circuit.ngspice_only)
    return [*[corner] * is_own, *corner.testbenches]


class OwnMeasures:
    """The script that gives the specs which are measured on one deck."""

    def __init__(self, circuit: Circuit, deck: Deck) -> None:
        self._circuit, self._outline = circuit, deck.outline
        home = None if deck is circuit.corners[0] else deck.name
        specs = [s for s in circuit.description.specs.values() if s.is_scripted]
        specs = [each for each in specs if each.testbench == home]
        self._is_slew = any(each.measure == "slew" for each in specs)
        wanted = {s.of: s.of.rpartition(".")[2] for s in specs if s.of}
        names = dict.fromkeys([*deck.results, *wanted.values()])
        self._names = {name: f"sized_{n}_" for n, name in enumerate(names)}
        self.vectors = {of: self._names[name] for of, name in wanted.items()}
        """The constant that holds each result that a spec names."""
        self._analyses = _needed(deck, wanted.values()) if wanted and not self._is_slew else []
        saves = (each.text for each in deck.commands if each.keyword in ("save", ".save"))
        quantities = re.findall(r"@[\w.]+\[\w+\]", " ".join(saves), re.A) if wanted else []
        self.saves = [f".save all {each}" for each in dict.fromkeys(quantities)]
        """Lines for the deck, which make a device's quantities into vectors."""
        self.commands(circuit.grid.values(circuit.grid.start))

    def commands(self, design: Floats) -> list[str]:
        if not self.vectors:
            return []
        values = self._outline.values(dict(zip(self._circuit.grid.names, design, strict=True)))
        if self._is_slew:
            return scripts.slew(values, *self.vectors.values())
        commands = [f"let {vector} = {FAILED}" for vector in self._names.values()]
        for analysis in self._analyses:
            commands += self._analysis(analysis.command, values) if analysis.command else []
            for line in analysis.lines:
                if line.keyword.startswith(".meas"):
                    commands += self._measure(line, words(line), values)
                else:
                    commands += self._command(line)
        # What was set before any analysis is a constant, which the next design must not find.
        lines = (line for each in self._analyses for line in each.lines if line.keyword == "let")
        names = filter(None, map(control.result_of, lines))
        return [*commands, "unset units", "destroy all", *(f"unlet {name}" for name in names)]

    def _command(self, line: Statement) -> list[str]:
        text = re.sub("^measure ", "meas ", line.text).replace("**", "^")
        commands = [_checked(line, re.sub(" ?= ?", "=", text))]
        if name := control.result_of(line):
            # A measure that fails must not be read as an earlier one of its name.
            if line.keyword != "let":
                commands.insert(0, f"unlet {name}")
            commands.append(f"let {self._names[name]} = {name}")
        return commands

    def _analysis(self, line: Statement, values: Mapping[str, float]) -> list[str]:
        kind, *given = words(line)
        parts = [kind.lstrip(".")]
        for word in given:
            try:
                is_formula = word[0] in "{'" or word in values
                parts.append(f"{parse_expression(word)(values):.12g}" if is_formula else word)
            except (ValueError, KeyError):
                raise line.error(f"{word} is not an expression of numbers and .param.") from None
        commands = [_checked(line, " ".join(parts))]
        if parts[0] == "noise":
            commands += [f"let {self._names[total]} = {total}" for total in NOISE_TOTALS]
        return commands

    def _measure(self, line: Statement, parts: list[str], values: Mapping[str, float]) -> list[str]:
        result, commands, used = self._names[parts[2]], list[str](), set[str]()

        def substituted(term: re.Match[str]) -> str:
            if term["number"]:
                return repr(parse_number(term[0]))
            if term["name"] in self._names:
                used.add(self._names[term[0]])
                return self._names[term[0]]
            return f"({values[term[0]]:.12g})" if term["name"] in values else term[0]

        def computed(formula: str, vector: str = "") -> str:
            vector = vector or f"{result}{len(commands)}"
            formula = formula.replace("**", "^").replace("'", "").translate({123: "(", 125: ")"})
            commands.append(f"let {vector} = {_TERM.sub(substituted, formula)}")
            return vector

        def plain(side: str, is_value: bool) -> str:
            if side.startswith("par("):
                return computed(side[3:])
            is_named = is_value and (side in values or side in self._names)
            return computed(side) if is_named or side[:1] in ("{", "'") else side

        try:
            if parts[3].startswith("param"):
                computed(" ".join(parts[3:]).removeprefix("param").lstrip("= "), result)
            else:
                sides = (word.split("=", 1) for word in parts[3:])
                rest = ["=".join(plain(s, n > 0) for n, s in enumerate(each)) for each in sides]
                commands.append(" ".join(["meas", parts[1], result, *rest]))
                if parts[1] != "ac" and rest[0] in ("find", "min", "max", "avg") and rest[1:]:
                    # The command keeps seven digits, where the line keeps all. This finds the rest.
                    remainder = computed("0")
                    commands.append(f"let {remainder}v = {rest[1]} - {result}")
                    again = [remainder, rest[0], f"{remainder}v", *rest[2:]]
                    commands.append(" ".join(["meas", parts[1], *again]))
                    commands.append(f"let {result} = {result} + {remainder}")
        except ValueError as error:
            raise line.error(f"{error}.") from None
        commands = [_checked(line, command) for command in commands]
        return commands + [unless(result, f"abs({each}) gt {FAILED / 10}") for each in sorted(used)]


def _needed(deck: Deck, wanted: Collection[str]) -> list[control.Analysis]:
    requests = deck.outline.requests
    analyses = control.analyses(deck.commands, requests)
    try:
        return control.needed(analyses, wanted)
    except UserError as error:
        # The lines outside the block may be all that the specs need.
        has_analyses = any(not each.keyword.startswith(".meas") for each in requests)
        if not has_analyses or not set(wanted) <= set(deck.outline.results):
            raise
        warn_once(_log, f"The .control block is left out, and only the .meas lines run. {error}")
        return control.needed(control.analyses((), requests), wanted)


def _checked(line: Statement, command: str) -> str:
    if not _SAFE.fullmatch(command):
        stranger = _SAFE.sub("", command)[0]
        raise line.error(f"'{stranger}' is not allowed here. Use names, numbers and arithmetic.")
    return command
