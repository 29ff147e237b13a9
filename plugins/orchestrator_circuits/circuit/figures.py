"""Numbers as designers write them."""

import math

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
