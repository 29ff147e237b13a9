"""Choosing any green: what the rules and a learning light see, and what a test leaves behind."""

import csv
import math
import shutil
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from harness import result
from hypothesis import given
from hypothesis import strategies as st
from sumo_cases import CASE, FLOWS, always, crossroads, make, plain_sumo

from orchestrator import UserError
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator_traffic import PhaseScorer
from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.features import FEATURES
from orchestrator_traffic.lights.control.movements import describe
from orchestrator_traffic.lights.control.scores import Layout, Weights, note_stuck, rule_scores
from orchestrator_traffic.lights.network.controllers import Pressure, Rule, actions_of
from orchestrator_traffic.lights.network.report import level_of_service
from orchestrator_traffic.lights.network.scenes import NetworkScenes

pytestmark = pytest.mark.usefixtures("reused_workers")
EXAMPLE = Path(__file__).parents[2] / "examples" / "high_street"
STREET = "env=sumo_network", f"env.config={EXAMPLE / 'street.sumocfg'}"
BRIEF = "env.seconds=60", "env.validation_cases=1", "env.test_cases=2", "env.pictures=false"
BRIEF += "env.tuning_cases=1", "simulator.processes=1", "train.steps=16", "algo.rollout_steps=16"
LAYOUT = Layout(np.array([2]), np.array([[[2, 1, 0], [0, 2, 2]]]), np.array([[0, 0, 2]]))
"""Links 0 and 1 share a lane."""
TWO_LIGHTS = Layout(*(np.concatenate([x, x]) for x in LAYOUT))
UNHINDERED = np.zeros((1, 2)), np.ones((1, 2)), Weights()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*vehicles):
    """Each is its distance, link, speed and waiting."""
    rows = np.zeros((len(vehicles), column.COLUMNS))
    rows[:, [column.DISTANCE, column.LINK, column.SPEED, column.WAITED]] = vehicles
    rows[:, column.NEXT_LIGHT] = -1
    rows[:, column.SHARE], rows[:, column.LANE] = 1, rows[:, column.LINK] == 2
    return rows


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_rule_weighs_distance_waiting_yielding_and_blocking():
    rows = table((0, 1, 0, 120), (8, 0, 0, 0), (16, 1, 0, 0), (80, 2, 10, 0))
    first = 2 / 2 + math.exp(-8 / 150) + math.exp(-16 / 150) / 2
    second = 2 + math.exp(-1)  # The third vehicle stands behind one that has red.
    scores = rule_scores(rows, LAYOUT, np.zeros((1, 3, 2)), *UNHINDERED)
    assert scores[0] == pytest.approx([first, second])


def scores_of_two_lights(rows, favour=1.0):
    favours = np.array([[1, favour], [1, 1]])
    return rule_scores(rows, TWO_LIGHTS, np.zeros((2, 3, 2)), np.zeros((2, 2)), favours, Weights())


def test_the_rule_protects_a_turn_that_blocks_a_junction_and_sends_nobody_to_a_full_road():
    rows = table((0, 0, 0, 0), (0, 1, 0, 0))
    rows[0, [column.NEXT_LIGHT, column.NEXT_LINK, column.NEXT_DISTANCE]] = 1, 1, 43
    rows[1, [column.LIGHT, column.LANE, column.INSIDE]] = 1
    assert scores_of_two_lights(rows).tolist() == [[1 - 7.5 / 30, 0], [0.5, 31]]


def test_a_light_protects_the_turn_to_which_its_close_neighbour_is_about_to_send_a_queue():
    rows = table((0, 0, 0, 0), (0, 2, 0, 0), (7, 0, 0, 0))
    rows[::2, column.NEXT_LIGHT] = rows[::2, column.NEXT_LINK] = 1
    rows[::2, column.NEXT_DISTANCE] = 28, 35
    assert scores_of_two_lights(rows)[1].tolist() == [0, 30]
    assert scores_of_two_lights(rows, favour=3.0)[1].tolist() == [0, 0]


def choices_of_a_contrary_scorer(rows):
    """It has learned to leave the green that is on, the first, as firmly as it can."""
    none, seen = np.zeros((2, 2)), np.zeros((2, 2, FEATURES), np.float32)
    lights = np.zeros(2, np.int64), np.full(2, 20.0), np.ones(2, bool), none, np.ones((2, 2, 2))
    describe(rows, TWO_LIGHTS, np.zeros((2, 3, 2)), none, lights, none + 1, 200.0, False, seen)
    scorer = PhaseScorer(Box(0, 4, (2 * FEATURES,)))
    scorer.learned.register_forward_hook(lambda *_: torch.tensor([[-1e3], [1e3]]))
    return scorer(torch.from_numpy(seen).flatten(1)).argmax(1).tolist()


@pytest.mark.parametrize(("gap", "choice"), [(28, 0), (100, 1)])
def test_nothing_learned_overrules_the_rule_where_close_lights_may_lock(gap, choice):
    rows = table((0, 0, 0, 0), (0, 2, 0, 0), (7, 0, 0, 0))
    rows[::2, column.NEXT_LIGHT] = rows[::2, column.NEXT_LINK] = 1
    rows[::2, column.NEXT_DISTANCE] = gap, gap + 7
    assert choices_of_a_contrary_scorer(rows)[0] == choice


@pytest.mark.parametrize(("is_inside", "choice"), [(True, 0), (False, 1)])
def test_nothing_learned_overrules_the_rule_while_a_turn_blocks_a_junction(is_inside, choice):
    rows = table((0, 0, 0, 0), (0, 2, 0, 0), (7, 1, 0, 0))
    rows[2, column.INSIDE] = is_inside
    assert choices_of_a_contrary_scorer(rows)[0] == choice


def test_a_lane_that_stands_through_its_green_is_discounted_until_it_moves():
    stuck, phase, age = np.zeros((1, 3, 2)), np.array([1]), np.array([30.0])
    for waited, score in ((60, 0.15), (120, 0.02), (0, 1)):
        note_stuck(
            rows := table((0, 2, 0, waited), (300, 0, 9, 0)), LAYOUT, phase, age, 10.0, stuck
        )
        assert rule_scores(rows, LAYOUT, stuck, *UNHINDERED)[0, 1] == pytest.approx(score)


@given(st.floats(0, 500))
def test_levels_of_service_are_the_highway_capacity_manuals(delay):
    most = {"A": 10, "B": 20, "C": 35, "D": 55, "E": 80, "F": math.inf}
    assert level_of_service(delay) == next(level for level, x in most.items() if delay <= x)


@pytest.mark.parametrize("phases", ["any", "cycle"])
def test_an_untrained_scorer_is_the_rule(phases):
    settings = {"phases": phases, "view": "movements", "decision_seconds": 10, "action_mask": True}
    with closing(make(config=EXAMPLE / "street.sumocfg", **settings).make_scenes(1)) as scenes:
        space = scenes.groups["tl"].observation_space
        scorer, taken = PhaseScorer(space), []
        lights = scenes.reset(seed=0, options={})["tl"]
        for _ in range(59):
            assert all(map(space.contains, lights.observations[0]))
            taken.append(scorer(torch.from_numpy(lights.observations[0])).argmax(1).tolist())
            is_free = scenes.signals.free[0]
            assert (actions_of(Rule(), scenes.views, 0) == taken[-1])[is_free].all()
            lights = scenes.step({"tl": taken[-1:]})[0]["tl"]
    assert len(np.unique(taken, axis=0)) > 3


def test_detectors_see_the_same_vehicles_without_their_turns():
    seen = {}
    for view in ("movements", "detectors"):
        with closing(crossroads(view=view, decision_seconds=40).make_scenes(1)) as scenes:
            scenes.step(always(0)(scenes.reset(seed=0, options={})))
            seen[view] = scenes.views.sightings[0]
    known, guessed = seen.values()
    assert len(known) > 4
    assert guessed[:, column.SHARE] == pytest.approx(1 / 3)
    assert guessed[::3, column.DISTANCE] == pytest.approx(known[:, column.DISTANCE])


def test_the_rule_holds_a_green_while_a_vehicle_crawls_across():
    routes = """<vType id="slow" maxSpeed="1"/>
        <flow id="we" from="WC" to="CE" begin="0" end="9" period="2" departPos="100"/>
        <trip id="cart" type="slow" depart="0" from="NC" to="CS" departPos="-4"/>"""
    task = crossroads(routes, seconds=100, decision_seconds=6)
    with closing(task.make_scenes(1)) as scenes:
        scenes.reset(seed=0, options={})
        wishes = []
        for _ in range(4):
            scenes.step({"tl": [[0]]})
            wishes.append([actions_of(Rule(inside=x), scenes.views, 0)[0] for x in (30, 0)])
    assert wishes == [[0, 1]] * 3 + [[1, 1]]


def test_pressure_is_a_queue_less_the_queue_that_it_joins():
    with closing(make(config=EXAMPLE / "street.sumocfg", phases="any").make_scenes(1)) as scenes:
        ranks = scenes.views.layout.ranks
        link = int(ranks[0, 0].argmax())
        rows = table(*[(10, link, 0, 0)] * 5, *[(10, 1, 0, 0)] * 2)
        rows[:5, column.NEXT_LIGHT], rows[:5, column.NEXT_LINK] = 1, 1
        rows[5:, column.LIGHT], rows[5:, column.NEXT_LIGHT] = 1, -1
        scenes.views.sightings[0] = rows
        claims = Pressure().claims(scenes.views, 0)
    assert claims.tolist() == [list(3 * ranks[0, :, link] / 2), list(2 * ranks[1, :, 1] / 2)]


def test_every_episode_of_a_worker_is_plain_sumos_whatever_its_decisions():
    task = crossroads()
    expected = plain_sumo()["delay"]
    for seconds in (1, 7):
        task.decision_seconds = seconds
        for x in outcomes_of_rule(task.with_own_programs(), always(0), [{"seed": 1}, *CASE * 2])[
            1:
        ]:
            assert x.metrics["delay"] == pytest.approx(expected, abs=0.01)


def test_a_varied_case_is_plain_sumos_scale_and_offset():
    task = crossroads(scale=1.5, scale_spread=0.3, jitter_seconds=60, options={"scale": 0.8})
    sets = task.cases("test", 20)
    assert list(task.cases("validation", 2)) == ["default"]
    assert (
        0.7 <= min(scales := [x["scale"] for x in sets["varied"]]) < 0.9 < 1.1 < max(scales) <= 1.3
    )
    (ours,) = task.own_program([{"seed": 3, "scale": 0.75, "jitter_seconds": 60}])
    theirs = plain_sumo("--scale=0.9", "--random-depart-offset=60")
    assert ours.metrics["dropped"] == 0
    assert ours.metrics["delay"] * ours.details["vehicles"] == pytest.approx(
        theirs["delay"] * theirs["vehicles"], rel=0.01
    )


def test_the_waiting_of_pedestrians_and_buses_is_sumos_own():
    routes = f"""<vType id="bus" vClass="bus"/>{FLOWS}
        <flow id="line" type="bus" from="SC" to="CN" begin="0" end="400" period="70"/>
        <personFlow id="p" begin="0" end="400" period="13"><walk from="WC" to="CE"/></personFlow>"""
    task = crossroads(
        routes,
        building=["--sidewalks.guess", "--sidewalks.guess.max-speed=20", "--crossings.guess"],
        view="movements",
    )
    (own,) = task.own_program(CASE)
    plain_sumo()
    trips = ElementTree.parse("trips.xml")
    for metric, found in (
        ("pedestrian_wait", "personinfo"),
        ("bus_wait", "tripinfo[@vType='bus']"),
    ):
        waits = [float(x.get("waitingTime")) for x in trips.iterfind(found)]
        assert own.metrics[metric] == pytest.approx(np.mean(waits)) != 0
    task.max_green_seconds = 10_000
    (held,) = outcomes_of_rule(task, always(0), CASE)
    (ruled,) = task.play(Rule(), CASE)
    people = -held.metrics["return"] - held.metrics["delay"] * held.details["vehicles"]
    assert people == pytest.approx(31 * held.metrics["pedestrian_wait"], rel=0.2)
    assert ruled.metrics["pedestrian_wait"] < own.metrics["pedestrian_wait"]


def test_baselines_are_played_once_for_a_scenario(monkeypatch):
    task, resets, reset = (
        crossroads(compare_with=["greedy"], tuning_cases=1),
        [],
        NetworkScenes.begin,
    )
    monkeypatch.setattr(NetworkScenes, "begin", lambda *x, **y: resets.append(1) or reset(*x, **y))
    first, played = task.baselines("default", CASE), len(resets)
    assert (task.baselines("default", CASE), len(resets)) == (first, played)
    task.min_green_seconds = 20
    assert task.baselines("default", CASE) != first
    other = crossroads(FLOWS.replace("0.15", "0.05"), compare_with=["greedy"], tuning_cases=1)
    assert other.baselines("default", CASE) != first


def test_faulty_test_routes_are_refused_before_training(tmp_path):
    Path("bad.rou.xml").write_text('<routes><trip id="t" depart="1" from="no" to="no"/></routes>')
    with pytest.raises(UserError, match="'no'"):
        crossroads(test_routes=Path("bad.rou.xml")).keep_files(tmp_path / "kept")


def test_a_run_leaves_tables_a_map_and_plans_that_plain_sumo_runs(cli, untracked):
    crossroads()
    Path("evening.rou.xml").write_text(f"<routes>{FLOWS.replace('0.12', '0.3')}</routes>")
    chosen = "env.compare_with=[own_program,fixed_time,actuated_plan]"
    words = "env.config=x.sumocfg", "env.test_routes=evening.rou.xml", "env.seconds=200", chosen
    said = cli("env=sumo_network", *BRIEF[1:], *words, "env.report_cases=1", "env.scale_spread=0")
    (run,) = Path().glob("outputs/runs/*")
    assert list(result(run)["test"]) == ["default", "varied", "test_routes"]
    assert "policy minus" in said.stdout
    cases = rows_of(run / "evaluations/test_default.csv")
    gaps = [float(x["delay"]) - float(x["own_program_delay"]) for x in cases]
    paired = result(run)["differences"]["default"]["own_program"]
    assert paired["low"] < paired["mean"] == pytest.approx(np.mean(gaps))
    seed = f"--seed={cases[0]['seed']}"
    for name in ("fixed_time", "actuated_plan"):
        theirs = plain_sumo(f"-a={run}/plans/{name}.add.xml", "--end=200", seed=seed)["delay"]
        assert float(cases[0][f"{name}_delay"]) == pytest.approx(theirs, abs=0.01)
    whole, *approaches = rows_of(run / "evaluations/test_default_junctions.csv")
    assert [x["approach"] for x in (whole, *approaches)] == ["all", "NC", "EC", "SC", "WC"]
    assert [x["level"] == "" for x in approaches] == [False, True, True, False]
    for key in ("delay", "own_program_delay"):  # Some is lost after the junction.
        assert 0.8 < float(whole[key]) / float(cases[0][key]) <= 1
    assert (run / "plots/test_default_delay_map.png").exists()
    Path("evening.rou.xml").unlink()
    moved = shutil.move(run, "moved")
    cli("resume", f"run={moved}", "train.steps=32")
    assert "test_routes" in result(Path(moved))["test"]


def test_a_policy_from_one_city_runs_in_another_and_plain_sumo_agrees(cli, untracked):
    quiet = "env.compare_with=[]", "env.report_cases=0"
    cli(*STREET, "preset=resco", *BRIEF, *quiet)
    crossroads()
    elsewhere = "env.config=x.sumocfg", "env.seconds=600"
    cli("evaluate", *elsewhere, "count=1", "out=there.csv")
    (case,) = rows_of("there.csv")
    cli("replay", *elsewhere, "out=played/there.sumocfg")
    theirs = plain_sumo("-a=played/there.add.xml", seed=f"--seed={case['seed']}")["delay"]
    assert float(case["delay"]) == pytest.approx(theirs, rel=0.01)
    assert theirs < plain_sumo()["delay"]


def test_a_run_that_saw_streams_is_still_a_starting_point(cli, untracked):
    brief = *STREET, *BRIEF, "train.test=false"
    cli(*brief, "preset=none", "name=old")
    for word in ("train.init_from=old", "groups.tl.init_from=old"):
        assert "algo.actor=null" in cli(*brief, word).stderr
