"""Programs of every shape: which phases are greens, and that no clearance is ever cut."""

import re
from contextlib import closing
from itertools import groupby, permutations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sumo_cases import always, crossroads, tool

from orchestrator import UserError
from orchestrator.config.compose import compose_config
from orchestrator_traffic.lights.control.programs import Phase, greens_of, running_order
from orchestrator_traffic.lights.control.transitions import safe_change

pytestmark = pytest.mark.usefixtures("reused_workers")
NS, EW = "GGgrrrGGgrrr", "rrrGGgrrrGGg"
NS_YELLOW, EW_YELLOW, RED = "yyyrrryyyrrr", "rrryyyrrryyy", "r" * 12


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("orchestrator_traffic.lights.network.city._WORKER", "sumo_watcher:Watcher")


def program(*phases):
    return [Phase(*phase) for phase in phases]


def test_a_program_keeps_its_own_yellow_and_all_red():
    own = program(("Gr", 30), ("yr", 4), ("rr", 2), ("ru", 1), ("rG", 20), ("ry", 5))
    first, second = greens_of(own, 3, ())
    assert (first, second) == ((own[0], own[1:4]), (own[4], own[5:]))


def test_a_missing_or_short_yellow_is_made_up_but_not_for_pedestrians():
    first, second = greens_of(program(("GrG", 30), ("Grr", 5), ("rGr", 20), ("ryr", 1)), 3, {2})
    assert first.change == program(("Grr", 5), ("yrr", 3))
    assert second.change == program(("ryr", 1), ("ryr", 2))


def test_a_long_green_after_a_walk_phase_is_controlled():
    own = program(("GrG", 7), ("Grr", 35), ("yrr", 3), ("rGr", 20), ("ryr", 3))
    assert [green.phase.state for green in greens_of(own, 3, {2})] == ["GrG", "Grr", "rGr"]


@given(
    st.lists(
        st.tuples(st.text("Ggyr", min_size=3, max_size=3), st.integers(1, 5)),
        min_size=1,
        max_size=7,
    )
)
def test_no_link_of_any_program_turns_red_without_its_yellow(phases):
    greens = greens_of(program(*phases), 3, ())
    for start, end in permutations(range(len(greens)), 2):
        steps = [greens[start].phase, *safe_change(greens, start, end, 3, ()), greens[end].phase]
        shown = [step.state for step in steps for _ in range(int(step.seconds))]
        for link in zip(*shown, strict=True):
            assert not re.search("[Gg]y{0,2}r", "".join(link))


def test_a_jump_gets_the_longest_clearance_of_its_links_and_then_the_lead_in():
    own = program(
        *(("GGrrr", 20), ("yGrrr", 3), ("rGrrr", 1)),
        *(("rGGrr", 20), ("ryyrr", 5), ("rrrrr", 4), ("rrrur", 1)),
        *(("rrrGr", 20), ("rrryr", 3), ("rrrrG", 20), ("rrrry", 3)),
    )
    greens = greens_of(own, 3, ())
    assert safe_change(greens, 0, 1, 3, ()) == own[1:3]
    jump = program(("yyrrr", 3), ("ryrrr", 2), ("rrrrr", 5), ("rrrur", 1))
    assert safe_change(greens, 0, 2, 3, ()) == jump
    assert safe_change(greens, 2, 1, 3, ()) == program(("rrryr", 3))


def test_a_jump_lets_pedestrians_get_across():
    own = program(
        *(("GrrG", 7), ("Grrr", 12), ("yrrr", 3)),
        *(("rGrr", 20), ("ryrr", 3), ("rrGr", 20), ("rryr", 3)),
    )
    greens = greens_of(own, 3, {3})
    assert safe_change(greens, 0, 3, 3, {3}) == program(("yrrr", 3), ("rrrr", 12))


@pytest.mark.parametrize(
    ("opening", "greens"),
    [
        ([("Grrr", 1), ("GGrr", 25)], ["GGrr"]),
        ([("Grrr", 2, (1, 3)), ("GGrr", 25)], ["GGrr"]),
        ([("Grrr", 2, (1, 30)), ("GGrr", 25)], ["Grrr", "GGrr"]),
        ([("Grrr", 2), ("GgGr", 1), ("GGGr", 25)], ["GGGr"]),
        ([("rrGr", 7), ("GGGr", 25)], ["GGGr"]),  # the walk signal comes first
        ([("GGrr", 25), ("GGGr", 2)], ["GGrr"]),
        ([("Grrr", 15), ("GGrr", 25)], ["Grrr", "GGrr"]),
        ([("Grrr", 6), ("yrrr", 3), ("GGrr", 25)], ["Grrr", "GGrr"]),
    ],
)
def test_a_lead_in_or_a_short_step_is_no_green(opening, greens):
    own = program(*opening, ("yyrr", 3), ("rrrG", 20), ("rrry", 3))
    found = greens_of(own, 3, {2})
    assert [green.phase.state for green in found] == [*greens, "rrrG"]
    steps = [step[:2] for green in found for step in green.change]
    assert all(phase[:2] in steps for phase in own if phase.state not in (*greens, "rrrG"))


@pytest.mark.parametrize(
    "opening",
    [
        [("GrGG", 7), ("GrrG", 18), ("yrrG", 3)],  # those on the crossing get across
        [("GrrG", 30), ("yrrG", 3), ("rrGG", 18), ("rrrG", 2)],  # only pedestrians go
        [("GrrG", 12), ("yrrG", 3), ("rrrG", 18)],  # all-red, but for a free turn
    ],
)
def test_a_green_that_serves_as_a_clearance_cannot_be_cut(opening):
    greens = greens_of(program(*opening, ("rGrG", 20), ("ryrG", 3)), 3, {2})
    assert [x.phase.limits and x.phase.limits[0] for x in greens] == [None, 18, None]


@given(st.lists(st.lists(st.integers(0, 5), max_size=3), min_size=6, max_size=6))
def test_a_cycle_takes_only_steps_that_next_allows(successors):
    own = program(*((state, index) for index, state in enumerate("GyGrGy")))
    allowed = [then or [(index + 1) % 6] for index, then in enumerate(successors)]
    cycle = [phase.seconds for phase in running_order(own, successors)]
    assert all(b in allowed[a] for a, b in zip(cycle, cycle[1:] + cycle[:1], strict=True))
    assert {then for index in cycle for then in allowed[index] if then % 2 == 0} <= set(cycle)


def logic(*phases, kind="static", name="own", more=""):
    lines = [f'<phase state="{x[0]}" duration="{x[1]}" {" ".join(x[2:])}/>' for x in phases]
    return f'<tlLogic id="C" programID="{name}" type="{kind}">{"".join(lines)}{more}</tlLogic>'


def stretches(states, step=1):
    """Each state and its seconds, but for the last, which the episode's end cuts."""
    return [(state, round(len([*same]) * step, 3)) for state, same in groupby(states)][:-1]


def shown(task, switch=1, step=1):
    """Under a controller that always asks for the next green, or never does."""
    with closing(task.make_scenes(1)) as scenes:
        groups, ended = scenes.reset(seed=0, options={}), [False]
        while not ended[0]:
            groups, ended, _ = scenes.step(always(switch)(groups))
        return stretches(scenes.city.copies.ask_first("states"), step)


def shown_by_plain_sumo():
    event = '<timedEvent type="SaveTLSStates" dest="states.xml"/>'
    Path("log.add.xml").write_text(f"<additional>{event}</additional>")
    tool("sumo", "-c=x.sumocfg", "-a=x.add.xml,log.add.xml", "--end=100")
    return stretches(x.get("state") for x in ElementTree.parse("states.xml").getroot())


def test_lead_ins_keep_their_second_under_a_controller_that_holds():
    north, east = "GGgrrrrrrrrr", "rrrGGgrrrrrr"
    own = logic((north, 1), (NS, 25), (NS_YELLOW, 3), (east, 1), (EW, 25), (EW_YELLOW, 3))
    seen = shown(crossroads(additional=own, seconds=70, max_green_seconds=30), switch=0)
    assert seen == [(NS, 30), (NS_YELLOW, 3), (east, 1), (EW, 30), (EW_YELLOW, 3), (north, 1)]


def test_netconverts_nema_program_keeps_its_all_red():
    seen = shown(crossroads(building=["--tls.default-type=NEMA"], seconds=35))
    assert seen[:6] == [(NS, 5), (NS_YELLOW, 3), (RED, 2), (EW, 5), (EW_YELLOW, 3), (RED, 2)]


def test_a_nema_controller_shows_sumos_own_states_for_no_less_time():
    """With a leading left turn, and phases whose clearances differ and are not whole seconds."""
    phases = [
        (state, 99, f'name="{name}" minDur="{green}" maxDur="{green}" yellow="{y}" red="{red}"')
        for name, state, green, y, red in (
            (1, "rrrrrrrrGrrr", 6, 3.5, 1.5),
            (2, "GGgrrrrrrrrr", 10, 4, 1),
            (6, "rrrrrrGGgrrr", 5, 3, 4),
            (4, "rrrGGgrrrrrr", 8, 5, 1),
            (8, "rrrrrrrrrGGg", 8, 3, 2),
        )
    ]
    rings = {"ring1": "1,2,0,4", "ring2": "0,6,0,8", "maxRecall": "1,2,4,6,8"}
    rings |= {"barrierPhases": "4,8", "barrier2Phases": "2,6"}
    more = "".join(f'<param key="{key}" value="{value}"/>' for key, value in rings.items())
    ours = shown(crossroads(additional=logic(*phases, kind="NEMA", more=more), seconds=100))
    theirs = shown_by_plain_sumo()
    assert len(ours) > 20
    for (state, seconds), (their_state, their_seconds) in zip(ours, theirs, strict=False):
        assert state == their_state
        assert their_seconds <= seconds <= their_seconds + 1


@pytest.mark.parametrize("kind", ["static", "actuated"])
def test_phases_run_in_the_order_of_next(kind):
    own = logic(
        (NS, 5, 'next="2"'),
        (EW, 5, 'next="4"'),
        (NS_YELLOW, 4, 'minDur="6" maxDur="6"'),
        (RED, 3, 'next="1"'),
        (EW_YELLOW, 4),
        (RED, 2, 'next="0"'),
        ("G" * 12, 9),
        kind=kind,
    )
    assert shown(crossroads(additional=own, seconds=100)) == shown_by_plain_sumo()


@pytest.mark.parametrize("step", [1, 0.7, 0.4])
def test_sumos_steps_never_shorten_a_clearance(step):
    own = logic((NS, 9), (NS_YELLOW, 3.5), (RED, 1.5), (EW, 9), (EW_YELLOW, 3), (RED, 0.5))
    task = crossroads(additional=own, options={"step-length": step}, seconds=150)
    seen = shown(task, step=step)
    assert len(seen) > 30
    for (state, seconds), least in zip(seen, [0, 3.5, 1.5, 0, 3, 0.5] * 20, strict=False):
        assert state in (NS, EW) if not least else least <= seconds < least + step


def test_a_schedule_of_programs_does_not_break_into_control():
    other = logic((EW, 30), (EW_YELLOW, 3), (NS, 30), (NS_YELLOW, 3))
    schedule = """<WAUT id="w" refTime="0" startProg="0"><wautSwitch time="10" to="own"/></WAUT>
        <wautJunction wautID="w" junctionID="C"/>"""
    task = crossroads(additional=other + schedule, seconds=100, max_green_seconds=60)
    assert shown(task, switch=0) == [(NS, 60), (NS_YELLOW, 3)]
    assert shown(task.with_own_programs()) == shown_by_plain_sumo()


def test_control_takes_over_from_the_light_of_a_saved_state():
    crossroads()
    tool("sumo", "-c=x.sumocfg", "--save-state.times=60", "--save-state.files=state.xml")
    task = crossroads(options={"load-state": "state.xml", "begin": 60}, seconds=12)
    assert shown(task) == [(EW, 5), (EW_YELLOW, 3)]


THIRD, THIRD_YELLOW = "rrGrrrrrGrrr", "rryrrrrryrrr"
THREE_GREENS = logic(
    *((NS, 20), (NS_YELLOW, 4), (RED, 2), (THIRD, 20), (THIRD_YELLOW, 3)),
    *((EW, 20, 'minDur="12" maxDur="20"'), (EW_YELLOW, 5), (RED, 1)),
)


def test_any_green_can_be_chosen_within_the_programs_limits():
    seen = shown(crossroads(additional=THREE_GREENS, phases="any", seconds=60), switch=2)
    ending = [(EW, 20), (EW_YELLOW, 5), (RED, 1)]
    assert seen[:7] == [(NS, 5), (NS_YELLOW, 4), (RED, 2), *ending, (NS, 5)]


def test_rescos_rules_put_three_seconds_of_yellow_into_a_decision_of_ten():
    crossroads(additional=THREE_GREENS)
    words = "env=sumo_network", "preset=resco", "env.config=x.sumocfg", "env.seconds=300"
    with closing(compose_config(words).env.make_scenes(1)) as scenes:
        scenes.reset(seed=0, options={})
        for green in (0, 2, 1, 0, *[2] * 25, 0):
            groups, *_ = scenes.step({"tl": [[green]]})
            assert groups["tl"].masks[0, 0].tolist() == [True] * 3 + [False] * 5
        seen = stretches(scenes.city.copies.ask_first("states"))
    assert seen == [
        *((NS, 10), (NS_YELLOW, 3), (EW, 7), (EW_YELLOW, 3), (THIRD, 10), (NS, 7)),
        *((NS_YELLOW, 3), (EW, 247), (EW_YELLOW, 3)),
    ]


def test_a_light_with_more_greens_than_actions_is_refused():
    with pytest.raises(UserError, match=r"has 3 greens, and env\.max_greens is 2"):
        crossroads(additional=THREE_GREENS, phases="any", max_greens=2).make_scenes(1)
