"""Whether a loop is stable, from its poles. Both simulators use this.

A pole `p` is given as its *mode* `1 / (rate - p)`, for a `rate` in rad/s near the unity-gain
frequency. Modes are the eigenvalues of an ordinary matrix, and a pole at infinity is a mode of 0.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Flags, Floats
from orchestrator_circuits.circuit.measures import HIGHEST_HZ, LARGEST_GAIN_MARGIN

Modes = NDArray[np.complex128]
_STEP, _LEAST_STEP = math.log(10) / 12, 1e-7
ANY_HERTZ = 1e7
"""Sets the rate of a loop in which a sweep has found no crossing."""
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
    """The modes of `opened` and `closed`, without the spurious ones that a fit adds."""

    @property
    def poles(self) -> Modes:
        with np.errstate(all="ignore"):
            return np.asarray(self.rates[:, None] - 1 / self.real)


def earlier_crossings(loops: Loops, first_hertz: float, found: Floats) -> tuple[Floats, Floats]:
    """In Hz: where the gain first falls below 1, and a frequency just after that at which it is.

    Both are NaN unless this happens before the crossing that was `found`, which may be NaN. A
    sweep can step over a notch, and the poles tell where there is one.
    """
    lowest = np.maximum(2 * np.pi * first_hertz, _SLOWEST * loops.rates / 100)
    highest = np.where(np.isnan(found), _HIGHEST_RATE, 2 * np.pi * found * (1 - 1e-3))
    dips = np.full((2, len(found)), np.nan)
    _find_dips(*loops[:4], loops.poles, lowest, highest, dips)
    return dips[0] / (2 * np.pi), dips[1] / (2 * np.pi)


def stable_margins(
    loops: Loops, margins: Floats, first_hertz: float, has_dip: Flags
) -> tuple[Floats, Floats, Floats]:
    """Each design's phase margin, gain margin and least damping ratio.

    `margins` are the phase margins at a crossing, which is the first unless the design `has_dip`.
    A positive margin stands only if the circuit is stable with its loop open and closed, its gain
    crosses 1 only once, and the margin is at most 180 degrees. It is NaN otherwise, and so is
    a gain margin above 1. The damping of such a design is at most 0, and that of one which nearly
    crosses again is small.
    """
    rates, poles = loops.rates, loops.poles
    with np.errstate(all="ignore"):
        hertz = np.abs(poles) / (2 * np.pi)
        # Slower poles are those of a bench's huge L and C; faster ones are beyond the models.
        slowest = np.maximum(first_hertz / 10, _SLOWEST * rates[:, None] / (2 * np.pi))
        counts = (hertz > slowest) & (hertz < HIGHEST_HZ / 2)
        damping = np.where(counts, -poles.real / np.abs(poles), 1.0).min(axis=1, initial=1.0)
    clearances, gain_margins = np.zeros((2, len(rates)))
    lowest = np.maximum(2 * np.pi * first_hertz, 100 * _SLOWEST * rates)
    _follow(*loops[:4], poles, lowest, margins, clearances, gain_margins)
    damping = np.minimum(damping, clearances)
    damping = np.where((margins > 180) | has_dip, np.minimum(damping, 0), damping)
    is_stable = damping > 0
    return (
        np.where(is_stable | (margins <= 0), margins, np.nan),
        np.where(is_stable | (gain_margins <= 1), gain_margins, np.nan),
        damping,
    )


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _loop_gain(loop: tuple[Modes, Modes, float, float], omega: float) -> complex:
    """The loop gain L. The zeros of 1 + L are the closed loop's poles, and its poles are L's."""
    opened, closed, gain, rate = loop
    shift, above, below = complex(-rate, omega), complex(1 + gain), complex(1)
    for index in range(len(opened)):
        above *= 1 + shift * closed[index]
        below *= 1 + shift * opened[index]
    return complex(above * below.conjugate() / (below.real**2 + below.imag**2) - 1)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _step(poles: Modes, omega: float, gain: complex) -> float:
    """In nepers of frequency: short enough that the gain cannot pass 1 and come back within it.

    Wherever it does, the closed loop has a pole nearby.
    """
    step = _STEP
    for pole in poles:
        if pole.imag > abs(pole.real):
            step = min(step, _STEP * math.hypot(pole.real, pole.imag - omega) / omega)
    power = gain.real**2 + gain.imag**2
    return max(step / 8 if 0.8 < power < 1.25 else step, _LEAST_STEP)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _find_dips(
    opened: Modes,
    closed: Modes,
    gains: Floats,
    rates: Floats,
    poles: Modes,
    lowest: Floats,
    highest: Floats,
    dips: Floats,
) -> None:
    for design in range(len(rates)):
        loop = opened[design], closed[design], gains[design], rates[design]
        omega = lowest[design]
        gain = _loop_gain(loop, omega)
        while omega < highest[design] and abs(gain) >= 1:
            ahead = min(omega * math.exp(_step(poles[design], omega, gain)), highest[design])
            gain = _loop_gain(loop, ahead)
            if abs(gain) < 1:
                near, far = omega, ahead
                for _ in range(24):
                    half = math.sqrt(near * far)
                    if abs(_loop_gain(loop, half)) < 1:
                        far = half
                    else:
                        near = half
                dips[0, design], dips[1, design] = far, ahead
            omega = ahead


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _follow(
    opened: Modes,
    closed: Modes,
    gains: Floats,
    rates: Floats,
    poles: Modes,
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
            omega, has_turned = rates[design], False
            before = _loop_gain(loop, omega)
            while lowest[design] <= omega <= _HIGHEST_RATE:
                ahead = omega * math.exp(way * _step(poles[design], omega, before))
                after = _loop_gain(loop, ahead)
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
                omega, before = ahead, after
        if math.isnan(gain_margin) and margins[design] > 0:
            gain_margin = LARGEST_GAIN_MARGIN
        clearances[design], gain_margins[design] = clearance, min(gain_margin, LARGEST_GAIN_MARGIN)
