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
    assert min(values) - 1e-9 <= estimate.low <= estimate.high <= max(values) + 1e-9
    assert interquartile_mean(values[::-1]) == estimate


@given(scores, scores)
def test_the_chance_is_mann_and_whitneys(ours, theirs):
    chance = chance_above(ours, theirs)
    pairs = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic
    assert chance.value == pytest.approx(pairs / len(ours) / len(theirs))
    assert chance.value + chance_above(theirs, ours).value == pytest.approx(1)
    assert 0 <= chance.low <= chance.high <= 1


@pytest.mark.parametrize("count", [7, 20, 60])
def test_intervals_agree_with_scipys_bootstrap(count):
    rng = np.random.default_rng(count)
    ours, theirs = rng.lognormal(size=count), rng.lognormal(size=count)

    def middle(x, axis):
        return stats.trim_mean(x, 0.25, axis)

    def chance(x, y, axis):
        return (x[..., :, None] > y[..., None, :]).mean((-1, -2))

    for estimate, samples, statistic in (
        (interquartile_mean(ours), [ours], middle),
        (chance_above(ours, theirs), [ours, theirs], chance),
    ):
        low, high = stats.bootstrap(
            samples, statistic, method="percentile", rng=rng
        ).confidence_interval
        assert estimate[1:] == pytest.approx((low, high), abs=0.08 * (high - low))


def test_the_interval_of_twenty_seeds_mostly_holds_the_truth():
    rng = np.random.default_rng(0)
    estimates = [interquartile_mean(rng.normal(size=20)) for _ in range(500)]
    assert 0.91 <= np.mean([low <= 0 <= high for _, low, high in estimates]) <= 0.98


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
    assert over_steps.low == pytest.approx(over_steps.x)
    assert over_steps.high == pytest.approx(3 * over_steps.x)
    assert curve(journals, "never logged", "step") is None
