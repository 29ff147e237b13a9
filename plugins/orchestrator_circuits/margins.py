"""When a design meets a target. Arrays have a column per spec; NaN is a failed simulation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit import Floats

TOLERANCE = 0.02
"""AutoCkt passes a design whose shortfall is at most this. One spec may then miss by 3.9 %."""
WORST = 3.0


def relative(values: Floats, reference: Floats) -> Floats:
    """AutoCkt's `(x - g) / (x + g)`, from -3 to 1.

    It has a pole at `x = -g`, beyond which an unstable amplifier's phase margin would pass, so `x`
    stops at `-g / 2`. NaN stays NaN. For a negative `g` it is mirrored, and still rises with `x`.
    """
    sign, size = np.sign(reference), np.abs(reference)
    floored = np.maximum(values * sign, -size / 2)
    ratio: Floats = sign * (floored - size) / (floored + size)
    return ratio


def margins(specs: Floats, targets: Floats, signs: Floats) -> Floats:
    """Positive where a spec is exceeded, negative where it is missed or was not measured."""
    signed = relative(specs, targets) * signs
    return np.where(np.isnan(signed), -WORST, signed)


def shortfall(specs: Floats, targets: Floats, signs: Floats) -> NDArray[Any]:
    """The sum of the relative misses: 0 exactly when every spec is met."""
    return np.asarray(np.maximum(-margins(specs, targets, signs), 0).sum(axis=-1))
