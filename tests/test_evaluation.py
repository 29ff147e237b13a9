import csv

import pytest
from harness import WALK
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orchestrator import Evaluation, Outcome
from orchestrator.config.compose import compose_config
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator.roles.labelled import LabelledCase
from orchestrator.support.spreadsheets import write_rows


def evaluation_of(metric, values):
    return Evaluation("x", [{}] * len(values), [Outcome({metric: value}) for value in values])


@given(st.integers(1, 300), st.floats(0, 1))
def test_a_success_rate_has_the_exact_interval(count, share):
    wins = round(count * share)
    ours = evaluation_of("success", [1] * wins + [0] * (count - wins)).interval("success")
    assert ours == pytest.approx(
        stats.binomtest(wins, count).proportion_ci(method="exact"), abs=1e-6
    )


def test_a_mean_has_at_least_students_interval():
    values = [1.0, 4.0, 2.0, 9.0]
    wanted = stats.ttest_1samp(values, 0).confidence_interval()
    low, high = evaluation_of("return", values).interval("return")
    assert low <= wanted.low and wanted.high < high < 3 * wanted.high


def test_outcomes_keep_the_order_of_the_cases_whatever_the_batch():
    def returns(*words):
        task = compose_config([*WALK, *words]).env
        cases = task.cases("test", 23)["default"]
        outcomes = outcomes_of_rule(task, lambda seen: (seen[:, 1] > -0.5).astype(int), cases)
        return [outcome.metrics["return"] for outcome in outcomes]

    alone = returns("env.evaluation_envs=1")
    assert len(set(alone)) > 3
    assert alone == returns("env.evaluation_envs=5") == returns("env.workers=2")


def test_an_endless_episode_is_cut():
    task = compose_config([*WALK, "env.kwargs.fault=endless"]).env
    (outcome,) = outcomes_of_rule(task, lambda seen: [0], [{"seed": 1}])
    assert outcome.metrics["return"] == -10_000


def test_the_horizon_may_exceed_the_envs_own_limit():
    task = compose_config(
        ["env=gym", "env.id=MountainCar-v0", "env.wrappers.max_episode_steps=300"]
    ).env
    assert outcomes_of_rule(task, lambda seen: [1], [{"seed": 1}])[0].metrics["return"] == -300


def test_text_in_a_table_is_no_formula(tmp_path):
    write_rows(tmp_path / "t.csv", [{"=name": "=1+1", "value": -1.5, "count": 2.0}])
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file)) == [["'=name", "value", "count"], ["'=1+1", "-1.5", "2"]]


@pytest.mark.parametrize(
    ("label", "written"),
    [
        *((text, f"'{text}") for text in ("@A1", "-2+3", "+A1", " =1", "\t1", "-4\n=1")),
        *((text, text) for text in ("-40", "+1.5", "a=b", "a; -3 dB", "'=1")),
        ("a;=1+1", "a;'=1+1"),
    ],
)
def test_only_what_could_be_a_formula_is_guarded(tmp_path, label, written):
    write_rows(tmp_path / "t.csv", [{"note": label}])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["note"], [written]]


def test_a_label_never_takes_the_place_of_a_result_or_changes_the_cases():
    case = LabelledCase({"seed": 1}, {"name": "a", "return": "soon"}, {})
    labelled = Evaluation("x", [case], [Outcome({"return": 2.0})])
    assert labelled.rows == [{"name": "a", "input_return": "soon", "seed": 1, "return": 2.0}]
    assert labelled.fingerprint == Evaluation("x", [{"seed": 1}], []).fingerprint
