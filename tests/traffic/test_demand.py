"""Every vehicle in a user's files is driven or reported, and no setting hides delay."""

import random
from pathlib import Path

import pytest
from sumo_cases import CASE, FLOWS, always, crossroads, plain_sumo

from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator_traffic.lights.network.inputs import Bundle
from orchestrator_traffic.lights.network.messages import Survey

pytestmark = pytest.mark.usefixtures("cli", "reused_workers")
UNSORTED = """<flow id="we_early" from="WC" to="CE" begin="0" end="300" number="30"/>
<flow id="we_late" from="WC" to="CE" begin="300" end="600" number="30"/>
<flow id="ns" from="NC" to="CS" begin="0" end="600" number="120"/>"""
STEADY = '<flow id="we" from="WC" to="CE" begin="0" end="100" number="20"/>'


def trip(name, depart, more=""):
    return f'<trip id="{name}" depart="{depart}" from="NC" to="CS" {more}/>'


def own_program(task):
    (outcome,) = task.own_program(CASE)
    return {**outcome.metrics, **outcome.details}


def check(cli, *words):
    said = cli("check", "env=sumo_network", "env.config=x.sumocfg", *words)
    return said.stdout + said.stderr


@pytest.mark.parametrize(
    ("routes", "vehicles"),
    [
        (UNSORTED, 180),
        (trip("a", 500) + trip("b", "0:00:10") + trip("c", 20), 3),
        (trip("a", 500) + '<include href="early.rou.xml"/>', 2),
        (trip("a", 500) + '<flow id="f" from="WC" to="CE" period="60"/>', 11),
    ],
    ids=["flows", "trips", "included", "no begin"],
)
def test_unsorted_routes_are_all_driven(routes, vehicles):
    Path("early.rou.xml").write_text(f"<routes>{trip('b', 10)}</routes>")
    ours, theirs = own_program(crossroads(routes)), plain_sumo("--route-steps=0")
    assert plain_sumo()["vehicles"] < ours["vehicles"] == vehicles == theirs["vehicles"]
    assert ours["delay"] == pytest.approx(theirs["delay"], abs=0.1)


def test_an_episode_that_outlasts_the_config_gets_the_later_vehicles():
    task = crossroads(trip("a", 5) + trip("b", 250) + trip("c", 480), "", {"end": 20}, seconds=500)
    assert own_program(task)["vehicles"] == 3


def test_settings_that_clear_jams_or_change_units_change_nothing():
    def starved(task):
        (outcome,) = outcomes_of_rule(task, always(0), CASE)
        return outcome

    kind = '<vType id="DEFAULT_VEHTYPE" {}/>'
    clean = starved(crossroads(kind.format("") + FLOWS, seconds=110))
    options = {"emissions.volumetric-fuel": "true", "time-to-teleport.remove": "true"}
    routes = kind.format('timeToTeleport="20" timeToTeleportBidi="20"') + FLOWS
    assert starved(crossroads(routes, options=options, seconds=110)) == clean
    assert clean.metrics["teleports"] == 0 and clean.metrics["fuel"] > 50
    assert plain_sumo("--time-to-teleport=-1")["Teleports"] > 0


CALIBRATOR = '<calibrator id="c" edge="WC" pos="50"><flow begin="0" end="300" vehsPerHour="0"/>'


@pytest.mark.parametrize(
    ("routes", "additional", "options", "arrived", "dropped"),
    [
        (STEADY, "", {}, 20, 0),
        ("".join(trip(n, 30 * n) for n in range(8)), "", {"scale": 0.5, "route-steps": 9}, 4, 0),
        (STEADY, '<vaporizer id="WC" begin="0" end="48"/>', {}, 10, 10),
        (STEADY, f"{CALIBRATOR}</calibrator>", {}, 1, 19),
        (STEADY + trip("t", 9, 'departLane="3"'), "", {"ignore-route-errors": 1}, 20, 1),
    ],
    ids=["none", "scale", "vaporizer", "calibrator", "no such lane"],
)
def test_dropped_vehicles_are_counted_and_never_arrive(
    routes, additional, options, arrived, dropped
):
    ours = own_program(crossroads(routes, additional, options, seconds=300))
    assert (ours["throughput"] / 12, ours["dropped"]) == (arrived, dropped)


@pytest.mark.parametrize("seed", range(6))
def test_the_count_of_vehicles_is_sumos_own(seed):
    rng, lines = random.Random(seed), []
    for number in range(12):
        begin, length = rng.randrange(300), rng.randrange(1, 200)
        rate = rng.choice(['period="17"', 'period="7.5"', 'vehsPerHour="130"', 'perHour="200"'])
        span = f'begin="{begin}" end="{begin + length}"'
        flow = f'<flow id="{number}" from="WC" to="CE"'
        forms = [
            trip(number, begin + 0.5),
            trip(number, f"0:0{begin // 60}:{begin % 60:02}"),
            f"{flow} {span} {rate}/>",
            f'{flow} {span} number="7"/>',
            f'{flow} begin="{begin}" number="9" {rate}/>',
            f'{flow} begin="{begin}" number="9"/>',
            f"{flow} {rate}/>",
            f"<interval {span}>{flow} {rate}/></interval>",
        ]
        lines.append(rng.choice(forms))
    scenario = crossroads("\n".join(lines), options={"begin": 80, "end": 250}).scenario()
    (bundle := Bundle(Path("copies"))).write(scenario.files, {})
    demand = bundle.contents.demand(Survey({}, 1, 80, 250, 1, 0), 170)
    theirs = plain_sumo("--route-steps=0")
    assert demand.is_exact and demand.during == theirs["Inserted"] + theirs["Waiting"]


def test_check_says_what_it_read_and_each_warning_once(cli):
    program = """<tlLogic id="C" programID="own" type="static">
        <phase duration="30" state="GGgrrrGGgrrr"/><phase duration="20" state="rrrGGgrrrGGg"/>
        <phase duration="4" state="rrryyyrrryyy"/></tlLogic>"""
    others = trip("t", "triggered") + '<Trip/><person id="p" depart="0"><walk edges="WC"/></person>'
    kind = '<vType id="DEFAULT_VEHTYPE" timeToTeleport="20" tau="0.5"/>'
    ends = '<interval begin="0" end="9"><destProbReroute id="terminateRoute"/></interval>'
    program += f'<rerouter id="r" edges="SC">{ends}</rerouter>'
    crossroads(kind + UNSORTED + others, program, {"max-depart-delay": 5})
    said = check(cli, "env.begin=100", "env.seconds=50", "steps=120", "seconds=60")
    for text in (
        "lights        1 controlled",
        "2 greens of 30, 20 s, with changes of 3, 4 s",
        "time          100 to 150 s",
        "15 due in this time. Not sent: 30 before it and 135 after it",
        "left out: max-depart-delay, timeToTeleport of a vType.",
        "x.rou.xml: the departures are not sorted",
        "1 <Trip>",
        "terminateRoute",
        "wait for a passenger",
        "`pedestrian_wait` is the",
        "warning: SUMO says: Missing yellow phase in tlLogic 'C'",
        "tau=0.50",
    ):
        assert said.count(text) == 1, text


def test_a_warning_in_the_middle_of_an_episode_is_shown_once_for_its_kind(cli):
    lost = [f'<trip id="t{n}" depart="{10 + n}" from="C{x}" to="WC"/>' for n, x in enumerate("ENW")]
    crossroads(FLOWS + "".join(lost), options={"ignore-route-errors": 1, "end": 30})
    said = check(cli, "steps=70", "seconds=60", "env.jitter_seconds=0", "env.scale_spread=0")
    assert said.count("No route") == 1 == said.count("'t0' found. (and 2 more of this kind)")
    assert said.count("3 of the vehicles set off on a route that is not connected") == 1
    assert "about 11 due" in said


def test_a_run_shows_a_warning_once_and_keeps_it_in_its_log(cli, untracked):
    crossroads(UNSORTED)
    said = cli(
        *("env=sumo_network", "env.config=x.sumocfg", "env.seconds=20", "env.validation_cases=1"),
        *("simulator.processes=1", "train.steps=8", "algo.rollout_steps=8", "train.test=false"),
        "name=a",
    )
    log = Path("outputs/runs/a/log.txt").read_text()
    for text in ("not sorted", "due in this time"):
        assert said.stderr.count(text) == 1 == log.count(text)


def test_plain_sumo_gives_the_same_delay_with_the_exported_lights():
    task = crossroads(max_green_seconds=17, options={"end": 300})
    (ours,) = outcomes_of_rule(task.recording_into(recordings := []), always(0), CASE)
    Path("lights.add.xml").write_bytes(recordings[0].scenario[".add.xml"])
    theirs = plain_sumo("-a=lights.add.xml")
    assert ours.metrics["delay"] == pytest.approx(theirs["delay"], rel=0.01)
    assert ours.metrics["delay"] < 0.8 * plain_sumo()["delay"]
