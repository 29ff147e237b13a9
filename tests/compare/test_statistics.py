import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orchestrator.compare.curves import curve
from orchestrator.compare.statistics import chance_above, interquartile_mean

scores = st.lists(st.integers(-50, 50).map(lambda x: x / 4), min_size=2, max_size=30)


@given(scores)
def test_the_iqm_is_scipys_trimmed_mean_whatever_the_order(values):
    estimate = interquartile_mean(values)
    assert estimate.value == pytest.approx(stats.trim_mean(values, 0.25))
    assert estimate.low <= estimate.value <= estimate.high
    assert interquartile_mean(values[::-1]) == estimate


@given(scores, scores)
def test_the_chance_is_mann_and_whitneys(ours, theirs):
    chance = chance_above(ours, theirs)
    pairs = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
    assert chance.value == pytest.approx(pairs / len(ours) / len(theirs))
    assert chance.value + chance_above(theirs, ours).value == pytest.approx(1)
    assert 0 <= chance.low <= chance.value <= chance.high <= 1


def test_where_the_outer_seeds_lie_close_the_interval_is_scipys_for_a_trimmed_mean():
    values = [1.0, 1.1, 4.0, 7.5, 7.6]
    wanted = stats.mstats.trimmed_mean_ci(values, (0.2, 0.2))
    # SciPy's is Tukey and McLaughlin's, whose standard error is 9 % below Yuen's at five values.
    assert np.ptp(interquartile_mean(values)[1:]) == pytest.approx(np.ptp(wanted) * 1.2**0.5)


def test_a_clean_sweep_tells_five_seeds_apart_and_three_not():
    assert chance_above([6, 7, 8, 9, 10], [1, 2, 3, 4, 5]).low > 0.5
    assert chance_above([6, 7, 8], [1, 2, 3]).low < 0.5


def test_one_seed_has_no_interval():
    assert interquartile_mean([3.0]).value == 3
    assert math.isnan(interquartile_mean([3.0]).low)
    assert math.isnan(chance_above([3.0], [1.0, 2.0]).high)


def test_a_curve_spans_what_all_seeds_cover_on_either_axis():
    def journal(steps, slope):
        return [{"step": x, "seconds": x / 10, "metrics": {"y": slope * x}} for x in steps]

    journals = [journal([0, 30, 100], 1), journal([10, 50, 80], 3), journal([40], math.nan)]
    over_steps, over_time = curve(journals, "y", "step"), curve(journals, "y", "seconds")
    assert over_steps.x[[0, -1]].tolist() == [10, 80]
    assert over_steps.centre == pytest.approx(2 * over_steps.x)
    assert over_time.centre == pytest.approx(20 * over_time.x)
    _, low, high = interquartile_mean([1, 3])
    assert over_steps.low == pytest.approx(low * over_steps.x)
    assert over_steps.high == pytest.approx(high * over_steps.x)
    assert curve(journals, "never logged", "step") is None
