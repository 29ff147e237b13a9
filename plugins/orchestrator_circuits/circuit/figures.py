"""Numbers as designers write them."""

import math
from collections.abc import Callable

from orchestrator_circuits.circuit.description import Spec

_PREFIXES = dict(zip(range(-5, 5), [*"fpnum", "", *"kMGT"], strict=True))
_UNSCALED = ("deg", "dB", "%", "V/V")


def engineering(value: float, unit: str = "", digits: int = 9) -> str:
    """`20.31 MHz`. With no unit it is as SPICE reads it, and exact: `2.1p`, `20Meg`."""
    value = float(f"{value:.{4 if unit else digits}g}")
    power = math.floor(math.log10(abs(value)) / 3) if value and math.isfinite(value) else 0
    if unit in _UNSCALED or power not in _PREFIXES or (not unit and 0.1 <= abs(value) < 1):
        power = 0
    number, prefix = f"{value / 1000.0**power:.9g}", _PREFIXES[power]
    return f"{number} {prefix}{unit}" if unit else number + prefix.replace("M", "Meg")


def amount(spec: Spec, value: float) -> str:
    if math.isnan(value):
        return "-"
    if spec.unit == "V/V" and value > 0:
        return f"{value:.4g} ({20 * math.log10(value):.1f} dB)"
    if spec.unit == "m²":
        return f"{value * 1e12:.4g} um^2"
    return engineering(value, spec.unit, digits=5)


def percent(share: float, rounding: Callable[[float], int] = round) -> str:
    """With digits enough to tell it from 100 %. An interval's ends are rounded outwards."""
    digits = max(2, 1 - math.floor(math.log10(100 * (1 - share)))) if share < 1 else 0
    return f"{rounding(round(share * 10 ** (digits + 2), 6)) / 10**digits:.10g} %"
