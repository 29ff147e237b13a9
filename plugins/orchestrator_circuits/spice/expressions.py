"""SPICE numbers and `.param` expressions. An expression is walked as a tree and never executed."""

import ast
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
_TOKEN = re.compile(rf"{_NUMBER}|([a-z_][a-z0-9_]*)")
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive,
}  # fmt: skip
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
    source = text.lower().replace("^", "**").replace("{", "(").replace("}", ")").strip("' ")
    # The underscore keeps a parameter called `lambda` or `in` from reading as Python's keyword.
    source = _TOKEN.sub(
        lambda token: f" _{token[3]} " if token[3] else f" {parse_number(token[0])!r} ", source
    )
    try:
        if not re.fullmatch(r"[a-z0-9_.,()*/+\- ]+", source):
            raise SyntaxError
        return _walk(ast.parse(source.strip(), mode="eval").body, 0)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f"'{text}' is not an expression of numbers, parameters, + - * / ^ and the functions "
            + ", ".join(_FUNCTIONS)
        ) from None


def evaluate(text: str, scope: Scope) -> float:
    """NaN if it cannot be told."""
    try:
        with np.errstate(all="ignore"):
            return float(parse_expression(text)(scope))
    except (ValueError, KeyError):
        return np.nan


def _walk(node: ast.expr, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise ValueError(f"an expression may nest at most {MAX_DEPTH} deep")
    match node:
        case ast.Constant(value=float(value)):
            return constant(value)
        case ast.Name(id=prefixed):
            name = prefixed[1:]
            return Expression(lambda scope: scope[name], frozenset([name]))
        case ast.UnaryOp(op=operator, operand=operand):
            function, operands = _OPERATORS.get(type(operator)), [operand]
        case ast.BinOp(left=left, op=operator, right=right):
            function, operands = _OPERATORS.get(type(operator)), [left, right]
        case ast.Call(func=ast.Name(id=prefixed), args=operands, keywords=[]):
            function = _FUNCTIONS.get(prefixed[1:])
        case _:
            raise SyntaxError
    if function is None or function.nin != len(operands):
        raise SyntaxError
    return apply(function, *(_walk(operand, depth + 1) for operand in operands))
