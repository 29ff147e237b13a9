"""How often each interval that is called 95 % holds the truth. `pytest -s` prints the figures."""

import numpy as np
import pytest
from scipy import stats

from orchestrator import Evaluation, Outcome
from orchestrator.compare.statistics import band, chance_above, interquartile_mean
from orchestrator.evaluation.reports import Score, print_scores
from orchestrator.support import intervals

LEAST, COUNTS = 0.93, (3, 5, 10)
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "mildly log-normal": lambda rng, size: -rng.lognormal(0, 0.5, size),
    "log-normal": lambda rng, size: rng.lognormal(0, 1, size),
    "a fifth fail": lambda rng, size: rng.normal(size=size) - 10 * (rng.random(size) < 0.2),
    "two fifths at a ceiling": lambda rng, size: np.minimum(rng.normal(size=size), 0.25),
}
# No interval can allow for an outcome that its few values never showed. These are the floors that
# docs/comparing.md and docs/running.md state for such scores.
HARD_FOR_THE_IQM = {"two fifths at a ceiling": 0.87}
HARD_FOR_THE_MEAN = {"log-normal": 0.88, "two fifths at a ceiling": 0.86, "a fifth fail": 0.75}


def held(ends, truth):
    low, high = np.asarray(ends)
    return float(np.mean((low <= truth) & (truth <= high)))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_iqm_over_seeds(shape):
    rng, draw = np.random.default_rng(0), SHAPES[shape]
    truth = stats.trim_mean(draw(rng, 400_000), 0.25)
    shares = [held(band(draw(rng, (count, 20_000)))[1:], truth) for count in COUNTS]
    print("IQM", shape, np.round(shares, 3))
    assert min(shares) >= HARD_FOR_THE_IQM.get(shape, LEAST)
    if shape == "normal":  # an interval that always holds says nothing
        assert max(shares) < 0.99


def test_a_table_and_a_curve_share_their_interval():
    scores = np.random.default_rng(0).normal(size=(5, 2))
    assert interquartile_mean(scores[:, 1]) == pytest.approx([x[1] for x in band(scores)])


@pytest.mark.parametrize("shape", ["normal", "log-normal"])
@pytest.mark.parametrize(("lead", "rivals_spread"), [(0, 1), (2, 1), (0.2, 0.01), (0.8, 0.01)])
def test_the_chance_that_a_seed_beats_another(shape, lead, rivals_spread):
    rng = np.random.default_rng(0)

    def draw(size):
        return SHAPES[shape](rng, size) + lead, rivals_spread * SHAPES[shape](rng, size)

    truth = np.mean(np.greater(*draw(400_000)))
    shares = [
        held(np.transpose([chance_above(*draw(count))[1:] for _ in range(1000)]), truth)
        for count in COUNTS
    ]
    print("chance", shape, f"{truth:.2f}", np.round(shares, 3))
    assert min(shares) >= LEAST


@pytest.mark.parametrize("count", COUNTS)
def test_the_chance_against_a_rival_whose_seeds_all_score_alike(count):
    """The worst case, and one that can be summed exactly: the wins are binomial."""
    truths, wins = np.linspace(0.001, 0.999, 999)[:, None], np.arange(count + 1)
    _, low, high = np.transpose(
        [chance_above([1] * x + [-1] * (count - x), [0] * count) for x in wins]
    )
    shares = (stats.binom.pmf(wins, count, truths) * ((low <= truths) & (truths <= high))).sum(1)
    print("chance, at worst", count, round(shares.min(), 3))
    assert shares.min() >= LEAST


@pytest.mark.parametrize("shape", SHAPES)
def test_the_mean_over_cases(shape):
    rng, draw = np.random.default_rng(0), SHAPES[shape]
    truth = draw(rng, 400_000).mean()
    shares = [
        held(np.transpose([intervals.of_mean(x) for x in draw(rng, (3000, count))]), truth)
        for count in (*COUNTS, 100)
    ]
    print("mean", shape, np.round(shares, 3))
    assert min(shares) >= HARD_FOR_THE_MEAN.get(shape, LEAST) and shares[-1] >= LEAST
    if shape == "normal":
        assert max(shares) < 0.99


@pytest.mark.parametrize("count", [*COUNTS, 100, 1000])
def test_a_success_rate_whatever_it_is(count):
    truths, wins = np.linspace(0.0001, 0.9999, 500)[:, None], np.arange(count + 1)
    low, high = np.transpose([intervals.of_rate(x, count) for x in wins])
    shares = (stats.binom.pmf(wins, count, truths) * ((low <= truths) & (truths <= high))).sum(1)
    assert 0.95 <= shares.min() < 0.98
    assert (low[2], high[2]) == pytest.approx(stats.binomtest(2, count).proportion_ci())


def test_the_final_table_shows_these_intervals(capsys):
    def shown(metric, values):
        outcomes = [Outcome({metric: value}) for value in values]
        print_scores({"a": Score(Evaluation("a", [{}] * len(values), outcomes), {}, {})}, metric)
        return capsys.readouterr().out

    assert "69.2 to 100.0 %" in shown("success", [1] * 10)
    low, high = intervals.of_mean([1, 1, 2, 9])
    assert high - 3.25 > 3.25 - low and f"{low:.4g} to {high:.4g}" in shown("return", [1, 1, 2, 9])
    assert "7 to 7" in shown("return", [7, 7, 7]) and " to " not in shown("return", [7])
