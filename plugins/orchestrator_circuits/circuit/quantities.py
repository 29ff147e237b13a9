"""A spec's value as people write it: `20MHz`, `20Meg`, `2e7`, `50 dB`, `1,5 mA`."""

import math
import re
import unicodedata
from typing import Literal

from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.measures import HIGHEST_HZ, LARGEST_GAIN_MARGIN, LOWEST_HZ

DecimalMark = Literal[".", ","] | None

_QUANTITY = re.compile(r"([+-]?[.,]?[0-9](?:[0-9.,' ]*[0-9.])?)(?: ?(e[+-]?[0-9]+))? *(.*)", re.I)
_POWER_OF_TEN = re.compile(
    r"^([+-]?)(?:([0-9.,]+) ?[x*\xd7\xb7\u22c5] ?)?10 ?(?:\^|\*\*) ?([+-]?[0-9]+)(?![0-9.,])"
)
_RAISED = re.compile("[⁰¹²³⁴-⁹⁺⁻]+")
_BOUND = re.compile("^[<>≤≥]=? ?")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1(\d\d|\d{4})\b.*|\d\d?:\d\d\b.*")
_SIGNS = {0x2212: "-", 0x2019: "'"}
_LONGEST = 100
_DECIBELS = "db"
_PREFIXES = {
    "": 1, "f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3,
    "k": 1e3, "meg": 1e6, "g": 1e9, "t": 1e12,
}  # fmt: skip
# Case is ignored, as in SPICE. Nobody asks for millihertz or mega-amperes, so that is safe.
_SCALES: dict[str, dict[str, float]] = {
    "V/V": {"v/v": 1, "x": 1, "k": 1e3, "v/mv": 1e3, _DECIBELS: math.nan},
    "Hz": {
        "hz": 1, "k": 1e3, "khz": 1e3, "mhz": 1e6, "meg": 1e6, "meghz": 1e6, "g": 1e9, "ghz": 1e9,
    },
    "deg": {"deg": 1, "°": 1, "o": 1, "degree": 1, "degrees": 1, "rad": 180 / math.pi},
    "m²": {
        f"{prefix}m2": _PREFIXES[prefix] ** 2 for prefix in ("", "m", "u", "μ", "n")
    } | {"p": 1e-12, "n": 1e-9},
} | {
    symbol: {
        prefix + unit: scale
        for prefix, scale in _PREFIXES.items() if scale <= 1
        for unit in ("", symbol.lower(), *others)
    }
    for symbol, *others in (("A", "arms"), ("V", "vrms"), ("W",), ("s", "sec"))
}  # fmt: skip
_EXAMPLES = {
    "V/V": "300 or 50 dB",
    "Hz": "20MHz, 20Meg or 2e7",
    "deg": "60 or 60 deg",
    "A": "1mA, 150u or 1e-3",
    "Ω": "5k, 5 kOhm or 74 dB",
    "V/s": "2 V/us or 2e6",
    "m²": "20um2 or 2e-11",
    "": "5, 5u or 5e-6, or give the spec a unit in the circuit's file",
}
_SMALLEST, _LARGEST = 1e-30, 1e30
_LIMITS = {
    "gain": (1e-6, 1e12),
    "gain_margin": (1e-6, LARGEST_GAIN_MARGIN),
    "unity_gain_frequency": (LOWEST_HZ, HIGHEST_HZ),
    "bandwidth": (LOWEST_HZ, HIGHEST_HZ),
    "phase_margin": (1, 180),
    "supply_current": (1e-15, 100),
    "area": (1e-18, 1e-2),
    "voltage": (-_LARGEST, _LARGEST),
    "saturation": (-_LARGEST, _LARGEST),
    "meas": (-_LARGEST, _LARGEST),
}


def plain(text: str) -> str:
    """Without typographic spaces, signs and quotes, or a spreadsheet's `="..."` guard."""
    if not text.isascii():
        # Left to itself, NFKC would join raised, lowered and circled digits to the number.
        text = _RAISED.sub(lambda run: "^" + unicodedata.normalize("NFKC", run[0]), text)
        text = "".join(map(_plain_character, unicodedata.normalize("NFC", text)))
    return " ".join(text.translate(_SIGNS).split()).lstrip("=").strip("\"' ")


def _plain_character(character: str) -> str:
    if (kind := unicodedata.category(character)) == "Cf":
        return ""
    return character if kind == "No" else unicodedata.normalize("NFKC", character)


def _split(text: str) -> re.Match[str] | None:
    """The digits, the exponent and the unit."""
    text = _BOUND.sub("", plain(text))
    text = _POWER_OF_TEN.sub(lambda power: f"{power[1]}{power[2] or 1}e{power[3]}", text)
    return _QUANTITY.fullmatch(text)


def starts_as_number(text: str) -> bool:
    return _split(text[:_LONGEST]) is not None


def own_unit(text: str) -> str:
    """What follows the number."""
    match = _split(text[:_LONGEST])
    return match[3] if match else ""


def is_bare(text: str) -> bool:
    return starts_as_number(text) and not own_unit(text)


def decimal_mark(text: str) -> DecimalMark:
    """The decimal mark that this number proves. `1,234` and `1.234` prove none."""
    match = _split(text[:_LONGEST])
    if match is None or not (marks := re.findall("[.,]", match[1])):
        return None
    last: DecimalMark = "." if marks[-1] == "." else ","
    if marks.count(marks[-1]) > 1:
        return "," if last == "." else "."
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}", match[1]) and not match[2]:
        return None
    return last


def unit_scale(unit: str, spec: Spec) -> float:
    """How many of the spec's own units make one `unit`; NaN for decibels. Raises ValueError."""
    written = _unit_text(unit)
    folded = written.lower()
    if not folded:
        return 1.0
    if (folded == "m" and spec.unit == "Hz") or (written == "M" and spec.unit not in _SCALES):
        fix = "MHz or Meg" if spec.unit == "Hz" else "Meg or m"
        raise ValueError(f"'M' is ambiguous: SPICE reads it as milli. Write {fix}")
    if spec.unit in _SCALES:
        scale = _SCALES[spec.unit].get(folded)
    elif spec.measure == "transimpedance" and re.fullmatch("db(ω|ohms?)?", folded):
        scale = math.nan
    else:
        scale = _prefixed(re.sub("(?i)ohms?", "Ω", written), _unit_text(spec.unit))
    if scale is None:
        raise ValueError(f"'{unit}' is not a unit of this spec. Write {_examples(spec)}")
    return scale


def same_unit(first: str, second: str, spec: Spec) -> bool:
    """Raises ValueError for one that is no unit of this spec."""
    scales = unit_scale(first, spec), unit_scale(second, spec)
    return math.isclose(*scales) or all(map(math.isnan, scales))


def _unit_text(unit: str) -> str:
    return re.sub(r"(?<=[^\W\d])\^| ", "", plain(unit))


def _prefixed(written: str, own: str) -> float | None:
    """The scale of `kΩ` against `Ω`, or of `V/us` against `V/s`. Here `M` is mega."""
    parts, own_parts = written.split("/"), own.lower().split("/")
    if len(parts) != len(own_parts):
        return _PREFIXES.get(written.lower())
    scales = []
    for part, own_part in zip(parts, own_parts, strict=True):
        prefix = part[: len(part) - len(own_part)] if part.lower().endswith(own_part) else part
        if (scale := _PREFIXES.get("meg" if prefix == "M" else prefix.lower())) is None:
            return None
        is_squared = prefix != part and own_part.endswith("2")  # a mV² is a millionth of a V²
        scales.append(scale**2 if is_squared else scale)
    return scales[0] / math.prod(scales[1:])


def _examples(spec: Spec) -> str:
    return _EXAMPLES.get(spec.unit, f"a number, alone or with a unit such as m{spec.unit}")


def parse_quantity(text: str, spec: Spec, unit: str = "", mark: DecimalMark = ".") -> float:
    """A target in SI units. `unit` and `mark` serve where the text leaves them open.

    Raises ValueError, with the rule and the fix.
    """
    match = _split(text) if len(text) <= _LONGEST else None
    if match is None:
        raise ValueError(f"it is not a number. Write {_examples(spec)}")
    if _DATE.fullmatch(match.string):
        raise ValueError(f"it is a date or a time. Write {_examples(spec)}")
    if match[3].startswith("^"):
        raise ValueError("only 10 may be raised to a power. Remove a footnote's mark, or write 2e7")
    if plain(text).startswith(("<", "≤") if spec.goal == "at_least" else (">", "≥")):
        raise ValueError(
            f"this spec is met by {spec.goal.replace('_', ' ')} its target. Drop the sign"
        )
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
        raise ValueError(f"its digits are not grouped as one number. Write {_examples(spec)}")
    number = float(f"{re.sub('[^0-9+-]', '', whole)}.{fraction}{match[2] or ''}")
    scale = unit_scale(match[3] or unit, spec)
    if math.isnan(scale):
        value = 10 ** (min(number, 1000) / 20)
    else:  # A product is rounded, or 1.5m would not equal 0.0015.
        value = number if scale == 1 else float(f"{number * scale:.15g}")
    low, high = _LIMITS.get(spec.measure, (_SMALLEST, _LARGEST))
    if not low <= value <= high:
        raise ValueError(f"it reads as {value:g} {spec.unit}, and must be from {low:g} to {high:g}")
    if abs(value) < _SMALLEST:
        raise ValueError(
            "margins are relative to a target, so it cannot be 0. Write a small number"
        )
    return value
