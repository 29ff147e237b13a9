"""What a spec can measure. Both simulators follow these definitions."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

LOWEST_HZ = 1.0
HIGHEST_HZ = 1e10
SETTLING_WINDOW = 10.0
"""A step response is followed for this many times 1 / bandwidth. It must settle in half of that."""
NOISE_POINTS_PER_DECADE = 20
LARGEST_GAIN_MARGIN = 1e5
"""Also that of a loop whose lag never reaches 180 degrees."""
AS_HIGH, RISING = 0.999, 3.0
"""Whether a circuit inverts is read in its passband, since `gain_at` may lie beyond two poles. That
is the lowest whole decade under `gain_at` whose gain is `AS_HIGH` as there, and is not `RISING`
by that factor in the next decade."""

Measure = Literal[
    "gain",
    "transimpedance",
    "unity_gain_frequency",
    "phase_margin",
    "bandwidth",
    "settling_time",
    "output_noise",
    "input_noise",
    "supply_current",
    "power",
    "voltage",
    "area",
    "meas",
    "gain_margin",
    "cmrr",
    "psrr",
    "offset",
    "slew",
    "saturation",
]
UNITS: dict[Measure, str] = {
    "gain": "V/V",
    "transimpedance": "Ω",
    "unity_gain_frequency": "Hz",
    "phase_margin": "deg",
    "bandwidth": "Hz",
    "settling_time": "s",
    "output_noise": "V",
    "input_noise": "V",
    "supply_current": "A",
    "power": "W",
    "voltage": "V",
    "area": "m²",
    "meas": "",
    "gain_margin": "V/V",
    "cmrr": "V/V",
    "psrr": "V/V",
    "offset": "V",
    "slew": "V/s",
    "saturation": "V",
}
"""Input noise is in amperes if the input is a current source; a `.meas` has its spec's `unit`."""
ALIASES: dict[Measure, tuple[str, ...]] = {
    "gain": ("dc gain",),
    "unity_gain_frequency": ("ugbw", "unity gain bandwidth", "ugb", "ugf", "gbw"),
    "phase_margin": ("phm", "pm"),
    "bandwidth": ("bw", "f3db"),
    "settling_time": ("settling",),
    "supply_current": ("ibias", "bias current", "idd", "current"),
    "voltage": ("vout",),
    "slew": ("slew rate",),
}
"""Other names that mean a measure, as a spec's name or as a column's heading."""

NOISES: frozenset[Measure] = frozenset({"output_noise", "input_noise"})
STEPPED: frozenset[Measure] = frozenset({"bandwidth", "settling_time"})
"""Those that need the bandwidth."""
MARGINS: frozenset[Measure] = frozenset({"phase_margin", "gain_margin"})
CROSSING: frozenset[Measure] = MARGINS | {"unity_gain_frequency"}
REJECTIONS: frozenset[Measure] = frozenset({"cmrr", "psrr"})
OF_AMPLIFIER: frozenset[Measure] = REJECTIONS | {"offset", "slew"}
"""Those that need the benches of `amplifier:`."""
SUPPLIED: frozenset[Measure] = frozenset({"supply_current", "power"})
SMALL_SIGNAL: frozenset[Measure] = (
    NOISES | STEPPED | CROSSING | REJECTIONS | {"gain", "transimpedance"}
)


def named(name: str) -> Measure | None:
    """The measure that a spec's name stands for."""
    for measure in UNITS:
        if name == measure or name.replace("_", " ") in ALIASES.get(measure, ()):
            return measure
    return None


def sweep_hertz(first: float, per_decade: int = 20) -> NDArray[np.float64]:
    """Whole decades from `first`, to `HIGHEST_HZ` or just beyond."""
    decades = math.ceil(math.log10(HIGHEST_HZ / first) - 1e-9)
    return first * np.power(10.0, np.arange(decades * per_decade + 1) / per_decade)


def decades_below(gain_at: float) -> int:
    """How many it takes to get from `gain_at` to `LOWEST_HZ` or under."""
    return max(math.ceil(math.log10(gain_at / LOWEST_HZ) - 1e-9), 0)
