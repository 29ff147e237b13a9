"""A spec's value as people write it: `20MHz`, `20Meg`, `2e7`, `50 dB`, `1,5 mA`."""

import math
import re
import unicodedata
from typing import Literal

from orchestrator_circuits.circuit import Measure
from orchestrator_circuits.simulator import HIGHEST_HZ, LOWEST_HZ

DecimalMark = Literal[".", ","] | None

_QUANTITY = re.compile(r"([+-]?[.,]?[0-9](?:[0-9.,' ]*[0-9.])?)(?: ?(e[+-]?[0-9]+))? *(.*)", re.I)
_DECIBELS = "db"
# Case is ignored, as in SPICE. Nobody asks for millihertz or mega-amperes, so that is safe.
_SCALES: dict[Measure, dict[str, float]] = {
    "gain": {"v/v": 1, "x": 1, "k": 1e3, "v/mv": 1e3, _DECIBELS: math.nan},
    "unity_gain_frequency": {
        "hz": 1, "k": 1e3, "khz": 1e3, "mhz": 1e6, "meg": 1e6, "meghz": 1e6, "g": 1e9, "ghz": 1e9,
    },
    "phase_margin": {"deg": 1, "°": 1, "o": 1, "degree": 1, "degrees": 1, "rad": 180 / math.pi},
    "supply_current": {"a": 1} | {
        prefix + unit: scale
        for prefix, scale in {"m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}.items()
        for unit in ("", "a")
    },
}  # fmt: skip
_EXAMPLES: dict[Measure, str] = {
    "gain": "300 or 50 dB",
    "unity_gain_frequency": "20MHz, 20Meg or 2e7",
    "phase_margin": "60 or 60 deg",
    "supply_current": "1mA, 150u or 1e-3",
}
_LIMITS: dict[Measure, tuple[float, float, str]] = {
    "gain": (1, 1e12, "V/V"),
    "unity_gain_frequency": (LOWEST_HZ, HIGHEST_HZ, "Hz"),
    "phase_margin": (1, 180, "degrees"),
    "supply_current": (1e-15, 100, "A"),
}


def plain(text: str) -> str:
    """Without typographic spaces, signs and quotes, or a spreadsheet's `="..."` guard."""
    text = unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x2019: "'"})
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return " ".join(visible.split()).lstrip("=").strip("\"' ")


def decimal_mark(text: str) -> DecimalMark:
    """The decimal mark that this number proves. `1,234` and `1.234` prove none."""
    match = _QUANTITY.fullmatch(plain(text))
    if match is None or not (marks := re.findall("[.,]", match[1])):
        return None
    last: DecimalMark = "." if marks[-1] == "." else ","
    if marks.count(marks[-1]) > 1:
        return "," if last == "." else "."
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}", match[1]) and not match[2]:
        return None
    return last


def unit_scale(unit: str, measure: Measure) -> float:
    """How many SI units make one `unit`; NaN for decibels. Raises ValueError."""
    folded = plain(unit).lower().replace(" ", "")
    if folded == "m" and measure == "unity_gain_frequency":
        raise ValueError("'M' is ambiguous: SPICE reads it as milli. Write MHz or Meg")
    if folded and folded not in _SCALES[measure]:
        raise ValueError(f"'{unit}' is not a unit of this spec. Write {_EXAMPLES[measure]}")
    return _SCALES[measure].get(folded, 1.0)


def parse_quantity(text: str, measure: Measure, unit: str = "", mark: DecimalMark = ".") -> float:
    """A target in SI units. `unit` and `mark` serve where the text leaves them open.

    Raises ValueError, with the rule and the fix.
    """
    match = _QUANTITY.fullmatch(plain(text)) if len(text) <= 100 else None
    if match is None:
        raise ValueError(f"it is not a number. Write {_EXAMPLES[measure]}")
    digits = match[1]
    mark = decimal_mark(text) or mark
    if mark is None and re.search("[.,]", digits):
        raise ValueError(
            f"it is ambiguous. Write {re.sub('[.,]', '', digits)} for thousands, or {digits}0"
        )
    whole, _, fraction = digits.partition(mark or ".")
    if not re.fullmatch(r"[+-]?([0-9]*|[0-9]{1,3}([.,' ][0-9]{2,3})*[.,' ][0-9]{3})", whole) or (
        not re.fullmatch("[0-9]*", fraction)
    ):
        raise ValueError(f"its digits are not grouped as one number. Write {_EXAMPLES[measure]}")
    number = float(f"{re.sub('[^0-9+-]', '', whole)}.{fraction}{match[2] or ''}")
    scale = unit_scale(match[3] or unit, measure)
    value = 10 ** (min(number, 1000) / 20) if math.isnan(scale) else float(f"{number * scale:.15g}")
    low, high, name = _LIMITS[measure]
    if not low <= value <= high:
        raise ValueError(f"it reads as {value:g} {name}, and must be from {low:g} to {high:g}")
    return value
