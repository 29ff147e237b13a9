"""The aggregate over several envs, beside rliable, and what a report concludes."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import CHROMIUM_FLAGS
from playwright.sync_api import sync_playwright
from rliable import metrics

from orchestrator.compare.statistics import chance_above_on_average, profile, stratified_iqm

ENVS = ("Acrobot-v1", "Pendulum-v1", "FrozenLake-v1")  # Two have a preset for PPO.


def rows():
    with Path("outputs/compare/compare.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def scores(shelf):
    """By algorithm, with a row for each seed and a column for each env."""
    draws = np.random.default_rng(0).normal([[[1.5]], [[0]]], 1, (2, 10, 3)) * [1, 100, 0.01] - 50
    for algo, own in zip(("ppo", "a2c"), draws, strict=True):
        for env, column in zip(ENVS, own.T, strict=True):
            shelf.add(f"env=gym env.id={env} algo={algo}", column.tolist())
    return (draws - draws.min((0, 1))) / np.ptp(draws, axis=(0, 1))


def test_the_aggregate_is_rliables(cli, scores, monkeypatch):
    # rliable's bootstrap is from a release of arch that calls this as pandas 2 had it.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda x: x)
    from rliable import library

    assert "algo=ppo is the best" in cli("compare").stdout
    ppo, a2c, *_ = rows()
    assert (ppo["env"], ppo["group"], a2c["group"]) == ("all", "algo=ppo", "algo=a2c")
    np.random.seed(0)
    points, ends = library.get_interval_estimates(
        dict(enumerate(scores)), lambda x: np.array([metrics.aggregate_iqm(x)]), reps=500
    )
    for index, row in enumerate((ppo, a2c)):
        assert float(row["iqm"]) == pytest.approx(points[index][0])
        assert 1 < (float(row["iqm_high"]) - float(row["iqm_low"])) / np.ptp(ends[index]) < 1.35
    assert float(a2c["p_best_beats"]) == pytest.approx(metrics.probability_of_improvement(*scores))
    thresholds = np.linspace(0, 1, 11)
    theirs = library.score_distributions(scores[0], thresholds)
    np.testing.assert_allclose(profile(scores[0], thresholds), theirs)


@pytest.mark.parametrize(("seeds", "envs"), [(3, 2), (3, 5), (5, 3), (10, 3)])
@pytest.mark.parametrize("kind", ["normal", "exponential"])
def test_its_intervals_hold_the_truth(seeds, envs, kind):
    rng, held = np.random.default_rng(0), []

    def draw(count, shift=0.0):
        return (
            getattr(rng, kind)(size=(count, envs)) * np.linspace(1, 2, envs)
            + np.arange(envs)
            + shift
        )

    iqm, chance = metrics.aggregate_iqm(draw(10**5)), (draw(10**5, 1) > draw(10**5)).mean()
    for _ in range(400):
        own = stratified_iqm(draw(seeds))
        better = chance_above_on_average([*draw(seeds, 1).T], [*draw(seeds).T])
        held.append([own.low <= iqm <= own.high, better.low <= chance <= better.high])
    print(kind, seeds, envs, np.mean(held, 0))
    assert np.mean(held, 0).min() >= 0.93


def test_envs_that_share_no_method_get_no_aggregate(cli, shelf):
    for env, words in zip(ENVS, ["algo.epochs", "seed=0 algo.minibatch_size"], strict=False):
        for value in (2, 3):
            shelf.add(f"env=gym env.id={env} {words}={value}", [value])
    assert "There is no aggregate" in cli("compare").stderr
    assert "all" not in [row["env"] for row in rows()]


@pytest.mark.parametrize(
    ("groups", "ranks", "expected"),
    [
        ([[5.0, 6, 7, 8, 9], [0.0, 1, 2, 3, 4]], "12", "algo.epochs=1 is the best"),
        ([[1.0, 3, 5, 7, 9], [0.0, 2, 4, 6, 8]], "12", "The seeds cannot tell algo.epochs=1 apart"),
        ([[5.0], [5.0], [1.0]], "113", "One seed cannot tell the groups apart"),
    ],
)
def test_a_comparison_concludes(cli, shelf, groups, ranks, expected):
    for epochs, own in enumerate(groups, 1):
        shelf.add(f"algo.epochs={epochs}", own)
    assert expected in cli("compare").stdout
    assert "".join(row["rank"] for row in rows()) == ranks
    assert bool(rows()[1]["p_best_beats"]) == (len(groups[0]) > 1)


def test_the_page_opens_with_its_conclusion_and_fits_a_phone(cli, scores):
    cli("compare")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page = browser.new_page(viewport={"width": 375, "height": 667})
        page.goto(Path("outputs/compare/report.html").absolute().as_uri())
        assert page.locator("p").first.inner_text().startswith("algo=ppo is the best")
        assert page.evaluate(
            "[...document.querySelectorAll('*')].every(x => x.getBoundingClientRect().right <= 375)"
        )
        assert page.locator("img").first.evaluate("x => x.naturalWidth < x.naturalHeight")
        assert "Performance profile" in page.locator("dt").all_inner_texts()
