"""When a design meets a target. Arrays have a column per spec; NaN is a failed simulation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Circuit, Floats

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


def least_margins(circuit: Circuit, specs: Floats, targets: Floats) -> Floats:
    """`[target, design]`: the least of the margins, each as a share of its target."""
    least = np.full((len(targets), len(specs)), np.inf, np.float32)
    for given, needed, sign in zip(specs.T, targets.T, circuit.signs, strict=True):
        ratios = np.outer((sign / np.abs(needed)).astype(np.float32), given.astype(np.float32))
        ratios -= (sign * np.sign(needed))[:, None]
        np.minimum(least, ratios, out=least)
    least[:, np.isnan(specs).any(axis=1)] = -np.inf
    return least.astype(np.float64)


def metrics(circuit: Circuit, miss: float, simulations: float) -> dict[str, float]:
    """A case's scores, from its least shortfall and the simulations that it took."""
    corners = len(circuit.corners)
    return {
        "success": float(miss == 0),
        "success_tolerant": float(miss <= TOLERANCE),
        "simulations": simulations,
        **({"corner_simulations": simulations * corners} if corners > 1 else {}),
    }
