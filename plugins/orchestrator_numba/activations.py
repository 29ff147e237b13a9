"""The activations and their slopes, in arithmetic that the compiler turns into vector code."""

import math
from typing import Any

import numpy as np
from numba import types

from orchestrator_numba.compiling import compiled, inlined, intrinsic
from orchestrator_numba.products import Floats

NAMES = ("tanh", "relu", "leaky_relu", "elu", "silu", "gelu")
_TANH, _RELU, _LEAKY_RELU, _ELU, _SILU = range(5)
# A plain Python number would widen all the arithmetic around it to 64 bits.
_f: Any = np.float32
_ZERO, _HALF, _ONE, _TWO, _LEAK = map(_f, (0, 0.5, 1, 2, 0.01))
_LOG2_E, _LN_2, _LARGEST = _f(math.log2(math.e)), _f(math.log(2)), _f(40)
_POWERS = tuple(_f(1 / math.factorial(n)) for n in range(6, -1, -1))
# Abramowitz and Stegun, formula 26.2.17: the normal distribution's tail, to 7.5e-8.
_TAIL = tuple(map(_f, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)))
_TAIL_SCALE, _DENSITY = _f(0.2316419), _f(1 / math.sqrt(2 * math.pi))


@intrinsic
def _two_to_the(_: Any, power: Any) -> Any:
    """2 to the power of a whole number, made by writing it into a float's exponent."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = builder.fptosi(arguments[0], context.get_value_type(types.int32))
        bits = builder.shl(builder.add(whole, whole.type(127)), whole.type(23))
        return builder.bitcast(bits, arguments[0].type)

    return types.float32(types.float32), emit


@inlined
def _exp(x: Any) -> Any:
    """exp(x), with x clipped at 40 either way. Every activation is saturated by then."""
    x = _LARGEST if x > _LARGEST else x
    x = -_LARGEST if x < -_LARGEST else x
    power = np.rint(x * _LOG2_E)
    rest, (a, b, c, d, e, f, g) = x - power * _LN_2, _POWERS
    series = g + rest * (f + rest * (e + rest * (d + rest * (c + rest * (b + rest * a)))))
    return series * _two_to_the(power)


@compiled
def activate(kind: int, values: Floats, slopes: Floats) -> None:
    """Apply the activation in place, and leave its slope at each value in `slopes`."""
    if kind == _TANH:
        for at in range(len(values)):
            value = _ONE - _TWO / (_exp(_TWO * values[at]) + _ONE)
            values[at], slopes[at] = value, _ONE - value * value
    elif kind == _SILU:
        for at in range(len(values)):
            gate = _ONE / (_ONE + _exp(-values[at]))
            value = values[at] * gate
            values[at], slopes[at] = value, gate + value * (_ONE - gate)
    elif kind in (_RELU, _LEAKY_RELU):
        below = _ZERO if kind == _RELU else _LEAK
        for at in range(len(values)):
            slope = _ONE if values[at] > _ZERO else below
            values[at], slopes[at] = values[at] * slope, slope
    elif kind == _ELU:
        for at in range(len(values)):
            x, grown = values[at], _exp(values[at])
            values[at] = x if x > _ZERO else grown - _ONE
            slopes[at] = _ONE if x > _ZERO else grown
    else:
        a, b, c, d, e = _TAIL
        for at in range(len(values)):
            x = values[at]
            density, t = _DENSITY * _exp(-_HALF * x * x), _ONE / (_ONE + _TAIL_SCALE * abs(x))
            tail = density * t * (e + t * (d + t * (c + t * (b + t * a))))
            share = _ONE - tail if x > _ZERO else tail
            values[at], slopes[at] = x * share, share + x * density
