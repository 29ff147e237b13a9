"""Respells what other simulators write and ngspice misreads without a word, and says so."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.outline import WORD, split_assignments
from orchestrator_circuits.spice.statements import Statement

_MU, _MICRO = "\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}"
_NUMBER = re.compile(
    r"\b[vi](?:db|[mpri])? ?\([^()]*\)|\"[^\"]*\"|@\S+"  # Names of nodes and files are no numbers.
    r"|(?<![\w.#])(\d++\.?+\d*+|\.\d++)(e[+-]?\d++)?+([\w.°]+)"
)
_UNITS = r"v|volts?|a|amps?|s|sec|h|hz|ohms?|ω|w|deg|°|db|c|r"
_UNDERSTOOD = re.compile(rf"[tgkmu{_MICRO}npf][a-zω]*|{_UNITS}|e|d\d+")
_INFIX = re.compile(rf"(meg|[tgkmu{_MICRO}npfrv])(\d+)([a-zω]*)")
_SIGNED_TERM = re.compile(r"(?:[-+*/^<>&|]|[<>=!]=) ?(- ?(?:[a-z_]\w*\(?|\())")
_FIRST_VALUE = dict.fromkeys("rclvi", 3) | dict.fromkeys("eg", 5) | dict.fromkeys("fh", 4)
"""How many words come before an element's value."""
_SWEEPS = {"tran": 1, "ac": 2, "dc": 2, "temp": 1, "noise": 5}
_PLACEHOLDER = re.compile(r"\.model (nmos|pmos) \1 ?(\( ?\))?")
_log = logging.getLogger(__name__)


def without_placeholders(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """LTspice ends a netlist with empty models, which would take the place of the card's."""
    if empty := [each for each in statements if _PLACEHOLDER.fullmatch(each.text)]:
        _warn(empty[0], "this model is empty, as LTspice writes one, and is left out.")
    return tuple(each for each in statements if each not in empty) if empty else tuple(statements)


def with_global_ground(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """`gnd!` is ground to HSPICE and Spectre, and a node like any other to ngspice."""
    users = [each for each in statements if "gnd!" in each.text and "gnd!" in each.text.split()]
    if not users or any(each.keyword == ".subckt" or _is_tie(each) for each in users):
        return tuple(statements)
    _warn(users[0], "'gnd!' is read as ground. Plain ngspice needs it written as 0.")
    changed = {each: each.reading(re.sub(r" gnd!(?!\S)", " 0", each.text)) for each in users}
    return tuple(changed.get(each, each) for each in statements)


def _is_tie(line: Statement) -> bool:
    return line.text[0] in "vrl" and {*line.text.split()[1:3]} in ({"gnd!", "0"}, {"gnd!", "gnd"})


def respelled(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """With values that every ngspice reads as they were meant. Each kind of change is said once."""
    lines, said = [], set[str]()
    for statement in statements:
        line = _Line(statement.text)
        for kind, note in line.notes.items():
            if kind not in said:
                said.add(kind)
                _warn(statement, note)
        lines.append(statement if line.text == statement.text else statement.reading(line.text))
    return tuple(lines)


class _Line:
    def __init__(self, text: str) -> None:
        self.notes: dict[str, str] = {}
        self._keyword = keyword = text.partition(" ")[0]
        # In these, ngspice takes a value with no braces for an expression too.
        self._has_formulas = keyword in (".param", ".subckt") or keyword[0] == "x"
        self.text = text
        if keyword == ".model":  # These are long, and hold nothing but pairs.
            head, equals, values = text.partition("=")
            self.text = head + equals + self._numbers(values, False)
        elif keyword == ".param":
            self.text = self._assignments(self._numbers(text, True))
        elif (changed := " ".join(self._words())) != " ".join(WORD.findall(text)):
            self.text = changed

    def _words(self) -> Iterator[str]:
        kind, has_pairs = self._keyword[0], False
        first = _SWEEPS.get(self._keyword.lstrip(".")) or _FIRST_VALUE.get(kind)
        # Nodes follow these words.
        first = None if re.search(r" (poly|table|value|vol|cur)\b", self.text) else first
        for index, word in enumerate(WORD.findall(self.text)):
            key, equals, value = word.partition("=")
            if "{" in key or "'" in key or not equals:
                key, equals, value = "", "", word
            has_pairs |= bool(equals)
            is_formula = value[:1] in ("{", "'")
            if has_pairs or is_formula or (first is not None and index >= first):
                if kind in "rcl" and index == first:
                    value = self._decimal_comma(value)
                value = self._numbers(value, is_formula or self._has_formulas)
                if (kind in _FIRST_VALUE and index == first) or (kind == "m" and equals):
                    value = self._braced(value)
            yield key + equals + value

    def _numbers(self, text: str, is_formula: bool) -> str:
        text = _NUMBER.sub(lambda m: self._number(m, is_formula) if m[1] else m[0], text)
        # The formulas of behavioural elements have a parser of their own.
        return text if re.search(r"^b|\b[vi] ?\(", self.text) else self._signs(text)

    def _signs(self, text: str) -> str:
        for sign in reversed(list(_SIGNED_TERM.finditer(text))):
            start, end = sign.span(1)
            if sign[1].endswith("("):
                depths = accumulate((char == "(") - (char == ")") for char in text[end - 1 :])
                end += next((count for count, depth in enumerate(depths) if not depth), 0)
            term = text[start:end]
            meant = self._meant("sign", term, f"({term})", "loses this sign after an operator")
            text = text[:start] + meant + text[end:]
        return text

    def _number(self, match: re.Match[str], is_formula: bool) -> str:
        digits, exponent, suffix = match[1], match[2] or "", match[3]
        if _MU in suffix:
            suffix = suffix.replace(_MU, "u")
            self._meant("mu", match[0], digits + exponent + suffix, "drops a Greek mu")
        number = digits + exponent + suffix
        if suffix.startswith("mil") and is_formula:
            meant = f"{digits}{exponent}m"
            self.notes["mil"] = f"in an expression, ngspice reads '{number}' as {meant}, not mils."
            return meant
        if (infix := _INFIX.fullmatch(suffix)) and (digits + exponent).isdigit():
            meant = f"{digits}.{infix[2]}{infix[1].strip('rv')}{infix[3]}"
            return self._meant("infix", number, meant, "drops the digits after a letter")
        if re.fullmatch("x(hz|ohms?)?", suffix):
            return self._meant("x", number, f"{digits}{exponent}meg", "drops HSPICE's x")
        if suffix in ("af", "ah", "as") or (suffix == "a" and self._keyword[0] == "c"):
            meant = f"{float(digits + exponent) * 1e-18:.12g}"
            return self._meant("atto", number, meant, "before version 41 drops the a of atto")
        if suffix == "a" and self._keyword[0] != "i":
            self.notes["a"] = (
                f"'{number}' is {digits} to ngspice 39 and {digits}e-18 to version 41. "
                "Write one of those."
            )
        elif not (_UNDERSTOOD.fullmatch(suffix) or self._keyword == ".model"):
            self.notes["dropped"] = (
                f"ngspice drops the '{suffix}' of '{number}'. Its suffixes are t, g, meg, k, m, u, "
                "n, p and f."
            )
        return number

    def _decimal_comma(self, value: str) -> str:
        if not re.fullmatch(r"\d+,\d+[^\W\d]*", value):
            return value
        if re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", value):
            self.notes["comma"] = f"ngspice reads '{value}' as two numbers. Leave out the comma."
            return value
        return self._meant("comma", value, value.replace(",", "."), "splits a number at a comma")

    def _braced(self, value: str) -> str:
        if re.match(r"[^{']*[\w})](?<!\de)[-+*/^]|[-+]\{|\{[^{}]*\}[-+*/^]", value):
            with suppress(ValueError):
                parse_expression(value)
                return self._meant("braces", value, _in_braces(value), "needs braces around it")
        return value

    def _assignments(self, text: str) -> str:
        """Among several on a line, ngspice ends a value at a space, and hangs at a comma."""
        before, values = split_assignments(text)
        if before != [".param"] or len(values) < 2:
            return text
        if spaced := [name for name, value in values.items() if WORD.findall(value)[1:]]:
            first = values[spaced[0]]
            self._meant("spaces", first, _in_braces(first), "ends a value at a space")
            values |= {name: _in_braces(values[name]) for name in spaced}
        elif not re.search(r", ?\w+ ?=(?!=)", text):
            return text
        return " ".join([".param", *(f"{name}={value}" for name, value in values.items())])

    def _meant(self, kind: str, written: str, meant: str, fault: str) -> str:
        self.notes.setdefault(
            kind, f"'{written}' is read as {meant}. Write it so for plain ngspice, which {fault}."
        )
        return meant


def _in_braces(formula: str) -> str:
    return "{" + formula.replace("'", "").replace("{", "(").replace("}", ")") + "}"


def _warn(statement: Statement, note: str) -> None:
    warn_once(_log, str(statement.error(note)))
