"""Whether a loop is stable, from its poles. Both simulators judge by this.

A pole `p` is given as its *mode* `1 / (rate - p)`, for a `rate` in rad/s near the unity-gain
frequency. Modes are the eigenvalues of an ordinary matrix, and a pole at infinity is a mode of 0.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.measures import HIGHEST_HZ, LARGEST_GAIN_MARGIN

Modes = NDArray[np.complex128]
_STEP = math.log(10) / 12
_HIGHEST_RATE = 2 * math.pi * HIGHEST_HZ
_SLOWEST = 1e-6
"""As a share of the rate. Rounding can move a slower pole across the axis."""


class Loops(NamedTuple):
    """A row per design."""

    opened: Modes
    closed: Modes
    """With the output fed back to the input, as in a follower."""
    gains: Floats
    """Around the loop, at `s = rate`."""
    rates: Floats
    real: Modes
    """Those of both that are the circuit's, where a fit has added some of its own."""


def judge(loops: Loops, margins: Floats, first_hertz: float) -> tuple[Floats, Floats, Floats]:
    """Each design's phase margin, gain margin and least damping ratio.

    `margins` are the phase margins at the first crossing.
    A positive margin stands only if the circuit is stable with its loop open and closed, its gain
    crosses 1 only once, and the margin is at most 180 degrees. It is NaN otherwise, and so is
    a gain margin above 1. The damping of such a design is at most 0, and that of one which nearly
    crosses again is small.
    """
    opened, closed, gains, rates, real = loops
    with np.errstate(all="ignore"):
        poles = rates[:, None] - 1 / real
        hertz = np.abs(poles) / (2 * np.pi)
        # Slower poles are those of a bench's huge L and C; faster ones are beyond the models.
        slowest = np.maximum(first_hertz / 10, _SLOWEST * rates[:, None] / (2 * np.pi))
        counts = (hertz > slowest) & (hertz < HIGHEST_HZ / 2)
        damping = np.where(counts, -poles.real / np.abs(poles), 1.0).min(axis=1, initial=1.0)
    clearances, gain_margins = np.zeros((2, len(rates)))
    lowest = np.maximum(2 * np.pi * first_hertz, 100 * _SLOWEST * rates)
    _follow(opened, closed, gains, rates, lowest, margins, clearances, gain_margins)
    damping = np.minimum(damping, clearances)
    damping = np.where(margins > 180, np.minimum(damping, 0), damping)
    is_stable = damping > 0
    return (
        np.where(is_stable | (margins <= 0), margins, np.nan),
        np.where(is_stable | (gain_margins <= 1), gain_margins, np.nan),
        damping,
    )


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _loop_gain(loop: tuple[Modes, Modes, float, float], omega: float) -> complex:
    """One more than the loop gain has the closed loop's poles as its zeros."""
    opened, closed, gain, rate = loop
    shift, above, below = complex(-rate, omega), complex(1 + gain), complex(1)
    for index in range(len(opened)):
        above *= 1 + shift * closed[index]
        below *= 1 + shift * opened[index]
    return complex(above * below.conjugate() / (below.real**2 + below.imag**2) - 1)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _follow(
    opened: Modes,
    closed: Modes,
    gains: Floats,
    rates: Floats,
    lowest: Floats,
    margins: Floats,
    clearances: Floats,
    gain_margins: Floats,
) -> None:
    """Sweep each loop away from its crossing, in steps that shrink at a notch or a peak.

    A clearance is how far, in nepers, the nearest dip before the crossing or peak after it stays
    from a gain of 1. The gain margin is read where the lag is 180 degrees.
    """
    for design in range(len(rates)):
        loop = opened[design], closed[design], gains[design], rates[design]
        clearance, gain_margin = 1.0, math.nan
        for way in (1, -1):
            # Without a phase margin, the lag of 180 degrees lies below the crossing.
            seeks = (way == 1) == (margins[design] > 0)
            omega, step, has_turned = rates[design], _STEP, False
            before = _loop_gain(loop, omega)
            while lowest[design] <= omega <= _HIGHEST_RATE:
                ahead = omega * math.exp(way * step)
                after = _loop_gain(loop, ahead)
                if abs(after - before) > 0.5 * abs(before) > 1e-6 and step > _STEP / 1000:
                    step /= 2
                    continue
                has_turned |= way * (abs(after) - abs(before)) > 0
                if has_turned:
                    clearance = min(clearance, -way * math.log(abs(after) + 1e-300))
                if seeks and math.isnan(gain_margin) and before.imag * after.imag <= 0:
                    near, far, middle = omega, ahead, after
                    for _ in range(14):
                        half = math.sqrt(near * far)
                        middle = _loop_gain(loop, half)
                        near, far = (half, far) if middle.imag * before.imag > 0 else (near, half)
                    gain_margin = 1 / abs(middle) if middle.real < 0 else math.nan
                omega, before, step = ahead, after, min(2 * step, _STEP)
        if math.isnan(gain_margin) and margins[design] > 0:
            gain_margin = LARGEST_GAIN_MARGIN
        clearances[design], gain_margins[design] = clearance, min(gain_margin, LARGEST_GAIN_MARGIN)
