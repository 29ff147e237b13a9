"""Turns a netlist's analyses and `.meas` lines into commands.

A command could do more than a netlist may, so each is rebuilt from a small alphabet: no quotes,
substitutions or redirections. The user's names are replaced by ours, and parameters by values.
"""

import re
from collections.abc import Mapping

from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.ngspice.scripts import FAILED, unless
from orchestrator_circuits.spice.deck import Statement
from orchestrator_circuits.spice.expressions import parse_expression, parse_number
from orchestrator_circuits.spice.outline import NOISE_TOTALS, words

_SAFE = re.compile(r"[a-z0-9_.#@\[\]()+\-*/^,= ]*")
_TERM = re.compile(
    r"(?P<probe>\b[vi](?:db|m|p|r|i)?\([^()]*\)|@[\w.]+\[\w+\])"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?[a-z]*)"
    r"|(?P<name>[a-z_]\w*+)(?! ?\()"
)


class OwnMeasures:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._outline = circuit, circuit.corners[0].outline
        self._names = {name: f"sized_{n}_" for n, name in enumerate(self._outline.results)}
        wanted = [s.of for s in circuit.description.specs.values() if s.measure == "meas" and s.of]
        self.vectors = {name: self._names[name] for name in wanted}
        """The constant that holds each `.meas` that a spec names."""
        self.commands(circuit.grid.values(circuit.grid.start))

    def commands(self, design: Floats) -> list[str]:
        if not self.vectors:
            return []
        values = self._outline.values(dict(zip(self._circuit.grid.names, design, strict=True)))
        requests = self._outline.requests
        analyses = {each.keyword[1:]: each for each in requests if each.keyword[:5] != ".meas"}
        commands = [f"let {vector} = {FAILED}" for vector in self._names.values()]
        running = None
        for line in (each for each in requests if each.keyword.startswith(".meas")):
            if len(parts := words(line)) < 4:
                raise line.error("write it as .meas ANALYSIS NAME ...")
            if (kind := parts[1]) not in analyses:
                raise line.error(f"the netlist has no .{kind} line for it. Add one.")
            if kind != running:
                commands += self._analysis(analyses[running := kind], values)
            commands += self._measure(line, parts, values)
        if "noise" in analyses and not any(each.startswith("noise") for each in commands):
            commands += self._analysis(analyses["noise"], values)
        return [*commands, "destroy all"]

    def _analysis(self, line: Statement, values: Mapping[str, float]) -> list[str]:
        kind, *given = words(line)
        parts = [kind[1:]]
        for word in given:
            try:
                is_formula = word[0] in "{'" or word in values
                parts.append(f"{parse_expression(word)(values):.12g}" if is_formula else word)
            except (ValueError, KeyError):
                raise line.error(f"{word} is not an expression of numbers and .param.") from None
        commands = ["destroy all", _checked(line, " ".join(parts))]
        if kind == ".noise":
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
        except ValueError as error:
            raise line.error(f"{error}.") from None
        commands = [_checked(line, command) for command in commands]
        return commands + [unless(result, f"abs({each}) gt {FAILED / 10}") for each in sorted(used)]


def _checked(line: Statement, command: str) -> str:
    if not _SAFE.fullmatch(command):
        stranger = _SAFE.sub("", command)[0]
        raise line.error(f"'{stranger}' is not allowed here. Use names, numbers and arithmetic.")
    return command
