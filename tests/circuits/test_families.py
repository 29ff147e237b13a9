"""The survey, the families that it finds, and moves along them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from orchestrator import UserError
from orchestrator.config.compose import compose_config
from orchestrator_circuits.envs.families import Families
from orchestrator_circuits.envs.family_moves import ATTEMPT, FamilyMoves
from orchestrator_circuits.envs.survey import _Champions, survey
from orchestrator_circuits.specs.margins import least_margins, shortfall
from orchestrator_circuits.specs.sets import split_targets
from orchestrator_circuits.table.simulator import TableSimulator

FORMAT_1 = Path(__file__).parents[1] / "stored/families"


@pytest.fixture(scope="module")
def families(opamp):
    task = compose_config(["env=opamp", "algo=ppo"]).env
    assert task.formulation == "families"
    return survey(opamp, task.sets, TableSimulator(), task.survey_budget, task.family_count)


def test_the_survey_finds_what_the_hints_say(families):
    driver, sink = np.exp(families.centres[:, len(families.specs) :][:, [2, 5]].T)
    assert ((driver > 16) & (sink > 3)).any() and ((driver < 16) & (sink < 1.5)).any()


def test_the_centres_for_a_target_often_meet_it(opamp, table, families):
    targets, moves = (
        split_targets(opamp, "frontier", "validation", 500),
        FamilyMoves(opamp, families),
    )
    start, met = np.tile(opamp.grid.start, (500, 1)), np.zeros(500, bool)
    for attempt in range(4):
        designs = moves.move(start, targets, np.full(500, attempt * ATTEMPT), np.zeros((500, 7)))
        met |= (
            shortfall(table.simulate(opamp.grid.values(designs)).specs, targets, opamp.signs) == 0
        )
    assert met.mean() > 0.7


def test_families_are_tried_by_likelihood_and_centred_on_the_target(opamp, families):
    targets, split = split_targets(opamp, "frontier", "validation", 50), len(families.specs)
    logs, parts = np.log(targets), zip(families.centres, families.covariances, strict=True)
    densities = [multivariate_normal(x[:split], y[:split, :split]).logpdf(logs) for x, y in parts]
    ranking = np.argsort(-(np.log(families.weights)[:, None] + densities), axis=0)
    for attempt in (0, 1, len(ranking) - 1, len(ranking)):
        chosen, centres = FamilyMoves(opamp, families)._choose(targets, np.full(50, attempt))
        np.testing.assert_array_equal(chosen, ranking[attempt % len(ranking)])
        # At the conditional mean, the joint density has no slope along any parameter.
        offsets = np.hstack([logs, centres]) - families.centres[chosen]
        slopes = np.linalg.solve(families.covariances[chosen], offsets[..., None])
        np.testing.assert_allclose(slopes[:, split:], 0, atol=1e-7)


@given(seed=st.integers(0, 2**32), count=st.integers(0, 400))
def test_a_champion_has_the_greatest_least_margin(opamp, seed, count):
    rng = np.random.default_rng(seed)
    specs, targets = rng.normal(size=(count, 4)), rng.normal(size=(20, 4))
    specs[1::5, 1] = np.nan
    best, designs = _Champions.unmet(opamp, targets * opamp.signs), opamp.grid.random(rng, count)
    for half in (np.s_[: count // 2], np.s_[count // 2 :]):
        best.challenge(designs[half], specs[half] * opamp.signs)
    margins = least_margins(opamp, specs, targets)
    np.testing.assert_allclose(best.margins, margins.max(1, initial=-np.inf), rtol=1e-4, atol=1e-5)
    if count:
        np.testing.assert_array_equal(best.designs, designs[margins.argmax(axis=1)])


def test_a_few_families_serve_every_target_alike(opamp):
    few = survey(opamp, ["autockt", "frontier"], TableSimulator(), 5000, 2)
    assert (few.specs, few.centres.shape) == ((), (2, 7))


def test_rounding_keeps_a_familys_ratio(opamp):
    covariance = 1e-4 * np.eye(7)
    covariance[np.ix_([0, 2], [0, 2])] += 0.1
    one = Families((), np.ones(1), np.log([[2, 9, 40, 9, 9, 9, 1e-12]]), covariance[None])
    actions, zeros = np.random.default_rng(0).uniform(-1, 1, (200, 7)), np.zeros((200, 7), int)
    designs = FamilyMoves(opamp, one).move(zeros, np.ones((200, 4)), zeros[:, 0], actions)
    values = opamp.grid.values(designs)
    assert set(values[:, 0]) == {1, 2, 3, 4}
    np.testing.assert_allclose(values[:, 2] / values[:, 0], 20, rtol=0.06)


def test_families_of_format_1_give_the_observations_of_their_release(make_task):
    env = make_task(formulation="families", families=FORMAT_1).make_env(1)
    case = {"target_gain": 1e4, "target_ugbw": 2e7, "target_phm": 60, "target_ibias": 1e-4}
    env.reset(options={"cases": [case]})
    seen = [env.step(action)[0][0] for action in np.sin(np.arange(26 * 7)).reshape(26, 1, 7) / 3]
    np.testing.assert_allclose(seen, np.loadtxt(FORMAT_1 / "observations.txt"), atol=2e-4)


@pytest.mark.parametrize(
    "damage",
    [
        {"parameters": ["a"]},
        {"specs": ["gain", "ugbw", "phm", "noise"]},
        {"specs": ["gain"]},
        {"specs": 4},
        {"weights": [0] * 24},
        {"centres": "text"},
        {"centres": 1},
        {"centres": [[0.0] * 6] * 24},
        {"centres": [[None] * 11] * 24},
        {"covariances": np.zeros((24, 11, 11)).tolist()},
    ],
)
def test_stored_families_come_back_exactly_or_are_refused(opamp, families, tmp_path, damage):
    path = families.write(tmp_path, opamp)
    np.testing.assert_equal(vars(Families.read(path, opamp)), vars(families))
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(UserError, match="does not hold families of this circuit"):
        Families.read(path, opamp)
