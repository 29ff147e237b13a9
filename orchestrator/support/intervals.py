"""95 % confidence intervals that keep their coverage on small or skewed samples.

docs/comparing.md gives how often each holds the truth in a simulation.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, stdtrit

SKEWED_QUANTILE = 0.98
"""Used in place of 0.975, because Student's interval is too narrow on skewed values."""


def of_rate(successes: int, count: int) -> tuple[float, float]:
    """The Clopper-Pearson interval. Wilson's covers as little as 84 % at rates near 100 %."""
    failures = count - successes
    low = betaincinv(successes, failures + 1, 0.025) if successes else 0.0
    high = betaincinv(successes + 1, failures, 0.975) if failures else 1.0
    return float(low), float(high)


def of_mean(values: Sequence[float]) -> tuple[float, float]:
    """Student's interval, widened on the side of the long tail by Hall's transformation."""
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return math.nan, math.nan
    deviation = float(np.std(values, ddof=1))
    reach = stdtrit(count - 1, SKEWED_QUANTILE) / math.sqrt(count) * np.array([1, -1])
    if count > 2 and deviation > 0:
        cubes = ((np.asarray(values) - mean) / deviation) ** 3
        skewness = cubes.sum() * count / (count - 1) / (count - 2)
        shifted = reach - skewness / 6 / count
        root = np.cbrt(1 + skewness * shifted)
        # This is 3 (root - 1) / skewness, in a form that also holds with no skewness.
        reach = np.append(reach, 3 * shifted / (root**2 + root + 1))
    return float(mean - deviation * reach.max()), float(mean - deviation * reach.min())
