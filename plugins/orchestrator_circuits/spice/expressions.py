"""SPICE numbers and `.param` expressions. They are read as ngspice reads them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

MAX_LENGTH = 1000
MAX_DEPTH = 60

Scope = Mapping[str, Any]
"""Parameters by name. Each is a number, or an array with a number per design."""
Formula = Callable[[Scope], Any]

_SCALES = {
    "meg": 1e6, "mil": 25.4e-6, "t": 1e12, "g": 1e9, "k": 1e3, "m": 1e-3,
    "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15,
}  # fmt: skip
_NUMBER = rf"((?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?)({'|'.join(_SCALES)})?[a-z]*"
_TOKEN = re.compile(rf"{_NUMBER}|[a-z_][a-z0-9_]*|\*\*|[<>=!]=|<>|&&|\|\||\S")


def _truth(test: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda left, right: 1.0 * test(left, right)


def _power(base: Any, exponent: Any) -> Any:
    """ngspice drops the sign of the base, so that `(-5)**3` is 125."""
    return np.power(np.abs(base), exponent)


# From the loosest to the tightest. All group from the left, so that `2^3^2` is 64.
_OPERATORS: tuple[dict[str, Callable[[Any, Any], Any]], ...] = (
    {"||": _truth(np.logical_or)},
    {"&&": _truth(np.logical_and)},
    {
        "==": _truth(np.equal), "!=": _truth(np.not_equal), "<>": _truth(np.not_equal),
        "<": _truth(np.less), "<=": _truth(np.less_equal),
        ">": _truth(np.greater), ">=": _truth(np.greater_equal),
    },
    {"+": np.add, "-": np.subtract},
    {"*": np.multiply, "/": np.divide},
    {"^": _power, "**": _power},
)  # fmt: skip
_SUMS = 3
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs, "ceil": np.ceil, "exp": np.exp, "floor": np.floor, "ln": np.log, "log": np.log,
    "log10": np.log10, "max": np.maximum, "min": np.minimum, "pow": np.power, "sqrt": np.sqrt,
    "int": np.trunc, "nint": np.rint,
}  # fmt: skip


@dataclass(frozen=True)
class Expression:
    """A value in a netlist, and the parameters that it reads."""

    formula: Formula
    names: frozenset[str] = frozenset()

    def __call__(self, scope: Scope) -> Any:
        return self.formula(scope)


def constant(value: float) -> Expression:
    return Expression(lambda _: value)


def apply(function: Callable[..., Any], *operands: Expression) -> Expression:
    """The expression `function(*operands)`."""
    return Expression(
        lambda scope: function(*[operand(scope) for operand in operands]),
        frozenset().union(*(operand.names for operand in operands)),
    )


def parse_number(text: str) -> float:
    """A SPICE number such as `2.1p`, `10pF` or `1Meg`. Raises ValueError."""
    match = re.fullmatch(rf"([+-]?){_NUMBER}", text.strip().lower())
    if match is None:
        raise ValueError(f"'{text}' is not a number such as 34, 2.1p or 1e6")
    value = float(match[1] + match[2]) * _SCALES.get(match[3], 1.0)
    if not np.isfinite(value):
        raise ValueError(f"'{text}' is too large")
    return value


def renamed(expression: Expression, names: Mapping[str, str]) -> Expression:
    """The expression as it reads inside a subcircuit, whose own parameters have longer names."""
    reads = {name: names.get(name, name) for name in expression.names}
    if all(inner == outer for inner, outer in reads.items()):
        return expression
    return Expression(
        lambda scope: expression({inner: scope[outer] for inner, outer in reads.items()}),
        frozenset(reads.values()),
    )


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """A number or an expression, bare or within braces or quotes. Raises ValueError.

    Equal texts give one object, so matched devices share the work of evaluating it.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH} characters")
    source = text.lower().replace("{", "(").replace("}", ")").strip("' ")
    try:
        parser = _Parser([token[0] for token in _TOKEN.finditer(source)])
        return parser.closed("", 0)
    except (SyntaxError, RecursionError):
        raise ValueError(
            f"'{text}' is not an expression of numbers, parameters, + - * / ^, comparisons, ?: and "
            f"the functions {', '.join(_FUNCTIONS)}"
        ) from None


def evaluate(text: str, scope: Scope) -> float:
    """NaN if it cannot be told."""
    try:
        with np.errstate(all="ignore"):
            return float(parse_expression(text)(scope))
    except (ValueError, KeyError):
        return np.nan


class _Parser:
    """Each method takes its part from the front of the tokens, or raises SyntaxError."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = ["", *reversed(tokens)]

    def closed(self, end: str, depth: int) -> Expression:
        """A whole expression, and the token that must end it."""
        if depth > MAX_DEPTH:
            raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep")
        # A sign at the very start subtracts from 0: `-2^2` is -4, and yet `2*-10^2` is 200.
        if self._tokens[-1] in _OPERATORS[_SUMS]:
            self._tokens.append("0")
        value = self._chain(0, depth)
        if self._takes("?"):
            chosen = self._chain(0, depth)
            if not self._takes(":"):
                raise SyntaxError
            value = apply(np.where, value, chosen, self._chain(0, depth))
        if self._tokens[-1] != end:
            raise SyntaxError
        self._tokens.pop()
        return value

    def _takes(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _chain(self, level: int, depth: int) -> Expression:
        if level == len(_OPERATORS):
            if self._takes("-"):
                return apply(np.negative, self._atom(depth))
            return self._atom(depth)
        value = self._chain(level + 1, depth)
        while operator := _OPERATORS[level].get(self._tokens[-1]):
            self._tokens.pop()
            if (depth := depth + 1) > MAX_DEPTH:
                raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep")
            value = apply(operator, value, self._chain(level + 1, depth))
        return value

    def _atom(self, depth: int) -> Expression:
        if self._takes("("):
            return self.closed(")", depth + 1)
        if re.fullmatch(_NUMBER, token := self._tokens[-1]):
            return constant(parse_number(self._tokens.pop()))
        if not re.match("[a-z_]", token):
            raise SyntaxError
        self._tokens.pop()
        if not self._takes("("):
            return Expression(lambda scope: scope[token], frozenset([token]))
        if (function := _FUNCTIONS.get(token)) is None:
            raise SyntaxError
        ends = [*[","] * (function.nin - 1), ")"]
        return apply(function, *[self.closed(end, depth + 1) for end in ends])
