"""95 % intervals that keep their promise with few values, and with skewed ones.

docs/comparing.md gives how often each holds the truth in a simulation.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv, stdtrit

SKEWED_QUANTILE = 0.98
"""In place of 0.975 for Student's interval, which holds the truth less often on skewed values."""


def of_rate(successes: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's. Wilson's falls to 84 % for the rates near 100 % that we aim for."""
    failures = count - successes
    low = betaincinv(successes, failures + 1, 0.025) if successes else 0.0
    high = betaincinv(successes + 1, failures, 0.975) if failures else 1.0
    return float(low), float(high)


def of_mean(values: Sequence[float]) -> tuple[float, float]:
    """Student's, stretched to the side of the long tail by Hall's transformation."""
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
