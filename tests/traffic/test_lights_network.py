import csv
import re
import shutil
import socket
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from harness import result
from sumo_cases import CASE, always, make, tool

from orchestrator import UserError
from orchestrator.evaluation.scoring import outcomes_of_rule
from orchestrator_traffic.lights.control.controllers import Actuated, ScaledProgram
from orchestrator_traffic.lights.network.controllers import Pressure

EXAMPLE = Path(__file__).parents[2] / "examples" / "high_street"


@pytest.fixture
def street(cli, tmp_path, monkeypatch):
    """The working folder, in place of the one that `cli` chose."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "my street, copy"))
    return Path.cwd()


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


@pytest.mark.usefixtures("reused_workers")
def test_unlike_junctions_get_yellow_and_minimum_green(street):
    """With crossings, several lane counts, actuated programs and half-second steps."""
    tool(
        *(
            "netgenerate",
            "--rand",
            "--rand.iterations=14",
            "--seed=4",
            "--random-lanenumber",
            "-L=3",
        ),
        *(
            "--default-junction-type=traffic_light",
            "--tls.default-type=actuated",
            "--tls.min-dur=7",
        ),
        *("--tls.allred.time=2", "--sidewalks.guess", "--crossings.guess", "-o=random.net.xml"),
    )
    edges = re.findall(r'<edge id="([^:"]+)"', Path("random.net.xml").read_text())
    flows = [
        f'<flow id="{n}" from="{a}" to="{b}" end="200" period="8"/>'
        for n, (a, b) in enumerate(zip(edges[::4], edges[::-3], strict=False))
    ]
    Path("random.rou.xml").write_text(f"<routes>{''.join(flows)}</routes>")
    edit("street.sumocfg", '<begin value="0"/>', '<step-length value="0.5"/>')
    task = make(
        config="street.sumocfg", network="random.net.xml", routes="random.rou.xml", seconds=90
    )
    with closing(task.recording_into(recordings := []).make_scenes(1)) as scenes:
        group, timings = scenes.groups["tl"], scenes.signals.timings
        assert len(set(timings.counts)) > 1
        assert 7 in timings.shortest
        groups, ended = scenes.reset(seed=0, options={}), [False]
        while not ended[0]:
            groups, ended, info = scenes.step(always(1)(groups))
            assert all(map(group.observation_space.contains, groups["tl"].observations[0]))
    assert info["arrived"] > 0
    shown = ["".join(link) for link in zip(*recordings[0].lights, strict=True)]
    assert len(shown[0]) == 90
    assert sum(link.count("yr") for link in shown) > 20
    for link in shown:
        assert not re.search("[Gg]y{0,2}r|r[Gg]{1,4}y", link)


@pytest.mark.usefixtures("reused_workers")
def test_delay_is_sumos_own_time_loss_and_entry_delay(street):
    task = make(config="street.sumocfg", seconds=900)
    (ours,) = task.own_program(CASE)
    said = tool("sumo", "-c=street.sumocfg", "--end=900", "--seed=3", "--duration-log.statistics")
    theirs = {key: float(x) for key, x in re.findall(r"(\w+): (\d+\.?\d*)\n", said)}
    assert ours.details["vehicles"] == theirs["Inserted"]
    assert ours.metrics["delay"] == pytest.approx(
        theirs["TimeLoss"] + theirs["DepartDelay"], rel=0.02
    )
    assert ours.metrics["travel_time"] == pytest.approx(
        theirs["Duration"] + theirs["DepartDelay"], rel=0.01
    )
    assert -ours.metrics["return"] == pytest.approx(ours.metrics["delay"] * theirs["Inserted"])
    for controller in (ScaledProgram(0.4), Actuated(5, 3, 10), Pressure(12, True)):
        assert task.play(controller, CASE)[0].metrics["delay"] < ours.metrics["delay"]


@pytest.mark.usefixtures("reused_workers")
def test_blocked_entries_count_even_if_the_config_would_drop_them(street):
    flow = '<flow id="f" from="north_market" to="market_south" end="100" period="0.5"/>'
    Path("street.rou.xml").write_text(f"<routes>{flow}</routes>")
    edit(
        "street.sumocfg",
        "</time>",
        '<max-depart-delay value="1"/><time-to-teleport value="5"/></time>',
    )
    (outcome,) = outcomes_of_rule(make(config="street.sumocfg", seconds=101), always(0), CASE)
    assert outcome.details["vehicles"] == 200
    assert outcome.metrics["delay"] == pytest.approx(49, abs=2)


@pytest.mark.usefixtures("reused_workers")
def test_late_traffic_is_refused_until_the_episode_begins_with_it(street):
    flow = (
        '<flow id="f" from="west_market" to="market_north" begin="25200" end="26000" period="5"/>'
    )
    Path("street.rou.xml").write_text(f"<routes>{flow}</routes>")
    files = {"network": "street.net.xml", "routes": "street.rou.xml", "seconds": 20}
    with pytest.raises(UserError, match=r"no vehicles.*env\.begin"):
        make(**files).make_scenes(1)
    assert outcomes_of_rule(make(**files, begin=25200), always(0), CASE)[0].details["vehicles"] == 4


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("street.sumocfg", "street.rou.xml", "../private.xml"),
        ("street.rou.xml", "<routes>", '<routes><include href="$PRIVATE"/>'),
    ],
)
def test_a_runs_inputs_name_nothing_outside_it(street, tmp_path, monkeypatch, file, old, new):
    (tmp_path / "private.xml").write_text("<routes/>")
    monkeypatch.setenv("PRIVATE", str(tmp_path / "private.xml"))
    edit(file, old, new)
    make(config="street.sumocfg").keep_files(tmp_path / "kept")
    assert (tmp_path / "kept/private.xml").exists()
    Path("config.yaml").touch()
    Path("checkpoints").mkdir()
    with pytest.raises(UserError, match="outside the run"):
        make(config="street.sumocfg").make_scenes(1)


def test_a_scenario_writes_nothing_and_opens_no_socket(street):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        outputs = f"""<summary-output value="mine.xml"/><tripinfo value="127.0.0.1:{port}"/>
            <log value="mine.xml"/><remote-port value="{port}"/>
            <save-configuration value="mine.xml"/>
            <device.rerouting.output value="mine.xml"/><a value="more.add.xml"/></input>"""
        edit("street.sumocfg", "</input>", outputs)
        Path("mine.xml").write_text("last week's results")
        Path("deep").mkdir()
        Path("more.add.xml").write_text(
            f"""<additional><include href="deep/more.add.xml"/>
            <inductionLoop id="a" lane="west_market_0" pos="5" period="1" file='{street}/mine.xml'/>
            <timedEvent type="SaveTLSStates" source="market" dest = "127.0.0.1:{port}"/>
            <vType id="DEFAULT_VEHTYPE"><param key="has.ssm.device" value="true"/></vType>
            </additional>"""
        )
        Path("deep/more.add.xml").write_text(
            f"""<additional><edgeData id="b>" file="{street}/mine.xml"/>
            <tlLogic id="school" type="actuated" programID="1">
            <param value="{street}/mine.xml" key="file"/>
            <phase duration="9" minDur="8" maxDur="20" state="GGGgrrrGG"/>
            <phase duration="9" minDur="8" maxDur="20" state="rrrrGGGGr"/>
            </tlLogic></additional>"""
        )
        before = {path: path.read_bytes() for path in street.rglob("*.*")}
        with closing(make(config="street.sumocfg", seconds=30).make_scenes(1)) as scenes:
            groups = scenes.reset(seed=0, options={})
            for _ in range(30):
                groups, ended, info = scenes.step(always(1)(groups))
            assert scenes.signals.timings.shortest[1, 0] == 8  # so the included file was read
            assert not psutil.Process(scenes.city.copies.workers[0].process.pid).net_connections(
                "inet"
            )
        assert ended[0] and not info["failed"][0]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert {path: path.read_bytes() for path in street.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "street.net.xml",
            "</tlLogic>",
            "",
            r"my street, copy/street\.net\.xml is not well-formed.*line 251",
        ),
        (
            "street.rou.xml",
            "</routes>",
            '<trip id="t" depart="590" from="no" to="no"/></routes>',
            "It says:.*'no'",
        ),
        ("street.sumocfg", "<end ", "<edn ", "It says:.*edn"),
        ("street.sumocfg", "</time>", "", r"street\.sumocfg is not well-formed.*line"),
        ("street.sumocfg", "street.rou", "gone.rou", r"Cannot read .*gone\.rou\.xml: No such file"),
        ("street.sumocfg", '<route-files value="street.rou.xml"/>', "", "no vehicles"),
        ("street.sumocfg", '"600"', '"86400"', r"86,400 s.*env\.seconds"),
        ("street.rou.xml", "<routes>", "<!DOCTYPE routes><routes>", "DOCTYPE"),
        (
            "street.rou.xml",
            "<routes>",
            '<routes><include href="street.rou.xml"/>',
            "includes itself",
        ),
    ],
)
def test_a_bad_scenario_is_refused_with_the_cause(street, file, old, new, message):
    edit(file, old, new)
    others = set(psutil.Process().children())
    with pytest.raises(UserError, match=f"(?s){message}"):
        make(config=street / "street.sumocfg").make_scenes(1)
    assert set(psutil.Process().children()) <= others


def test_mistakes_on_the_command_line_leave_no_run(street, cli):
    tool(
        "netconvert",
        "-n=street.nod.xml",
        "-e=street.edg.xml",
        "--tls.unset=market,school",
        "--output-file=dark.net.xml",
    )
    for words, message in (
        ([], "needs your scenario"),
        (["env.config=street.net.xml"], "not a .sumocfg"),
        (["env.config=street.sumocfg", "simulator=native"], "SUMO alone"),
        (["env.config=street.sumocfg", "env.lights=[markt]"], "Did you mean 'market'?"),
        (["env.network=dark.net.xml", "env.routes=street.rou.xml"], "has no traffic lights"),
    ):
        assert message in cli("env=sumo_network", *words, code=2).stderr
    assert not list(Path().glob("outputs/runs/*"))


@pytest.mark.usefixtures("reused_workers")
def test_a_run_keeps_its_scenario(street, cli, untracked, tmp_path):
    said = cli(
        *("env=sumo_network", "env.network=street.net.xml", "env.routes=[street.rou.xml]"),
        *("env.seconds=40", "env.tuning_cases=1", "env.test_cases=1", "env.validation_cases=1"),
        *("simulator.processes=1", "train.steps=64", "env.pictures=false"),
    )
    assert all(
        name in said.stdout for name in ("own program", "fixed time", "actuated", "max pressure")
    )
    (run,) = street.glob("outputs/runs/*")
    moved = Path(shutil.move(run, tmp_path / "moved"))
    (kept,) = moved.glob("inputs/*/street.net.xml")
    Path("street.sumocfg").rename("other.sumocfg")
    Path("lights.add.xml").write_text("<additional/>")
    Path("link.png").symlink_to(kept)
    for out in ("street.sumocfg", "lights.sumocfg", kept.with_name("scenario.sumocfg"), "link.png"):
        assert "overwrit" in cli("replay", f"run={moved}", f"out={out}", code=2).stderr
    assert not [*street.glob("street.sumocfg"), *street.glob("lights.[nrs]*")]
    for path in street.glob("street.*"):
        path.unlink()
    cli("evaluate", f"run={moved}", "out=again.csv")
    row, varied = csv.DictReader(Path("again.csv").read_text().splitlines())
    assert float(row["delay"]) == pytest.approx(result(moved)["test"]["default"]["delay"])
    assert float(varied["delay"]) == pytest.approx(result(moved)["test"]["varied"]["delay"])
