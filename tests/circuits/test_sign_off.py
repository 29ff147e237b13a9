"""What `size` gives a designer: a yield, operating points, trade-offs, corners and a datasheet."""

import json
import re
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from harness import CHROMIUM_FLAGS
from kit_lines import CONTINUOUS, EXAMPLES
from plain_ngspice import plain
from playwright.sync_api import sync_playwright
from scipy.stats import norm
from three_ways import assert_everywhere

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.specs.targets import listed_targets

CARD = "\n".join(each.text for each in load_circuit(LIBRARY / "opamp.yaml").corners[0].card)
# A diode on a fixed current. Its threshold has a deviation of 8 mV over the root of Copies.
DIODE = f"""{CARD}
.param Copies=4
.subckt Device d g s b w=1u l=1u m=1
M0 d g s b nmos w={{w}} l={{l}} m={{m}} delvto={{agauss(0, 8m, 1)/sqrt(m)}}
.ends
VDD vdd 0 0.9
I1 vdd Out {{Copies*10u}}
XD1 Out Out 0 0 Device w=1u l=1u m={{Copies}}
"""
FILTER = """.param R_top=1k load=1n
VDD vdd 0 1
Vin in 0 dc 0 ac 1
Rtop in out {R_top}
Rbleed vdd 0 {R_top}
C1 out 0 {load}
"""
FILTER_FILE = """parameters: {r_top: {low: 100, high: 5k, step: 10}}
specs: {bandwidth: {at_least: 100kHz}}
"""


def summary(name):
    return json.loads(Path(name).read_text())


@pytest.fixture
def diode(own_circuit):
    """The words for `size`, with a window that takes so many millivolts of threshold either way."""
    script = ".option reltol=1e-6\n.control\nop\nprint out\n.endc\n.end"
    volts, raised = (
        plain(f"title\n{DIODE.replace('agauss(0, 8m, 1)', shift)}{script}")["out"]
        for shift in ("0", "2m")
    )

    def words(millivolts, draw="agauss(0, 8m, 1)"):
        lines = DIODE.replace("agauss(0, 8m, 1)", draw)
        path = own_circuit(
            lines, "parameters: {copies: [1, 99]}\nspecs: {vout: {within: [0.1, 1]}}"
        )
        half = millivolts * (raised - volts)
        window = f"vout={volts - half:.7f}..{volts + half:.7f}"
        return "size", "env=circuit", f"env.file={path}", window, "budget=600", "out=d.cir"

    return words


def test_the_least_area_for_a_yield_is_that_of_the_formula(cli, diode):
    cli(*diode(3), "least=area")
    assert summary("d.json")["parameters"] == {"copies": 1}
    said = cli(*diode(3), "least=area", "yield=90%").stdout
    found = summary("d.json")
    needed = (8 / 3 * norm.isf((1 - 0.9477) / 2)) ** 2
    assert needed <= found["parameters"]["copies"] <= 1.15 * needed
    assert found["verified"] and found["monte_carlo"]["interval"][0] >= 0.9
    assert "with a yield of at least 90 %" in said and "in 400 draws (95 % interval" in said
    assert found["simulations"]["table"] > 600 and found["simulations"]["ngspice"] > 400


def test_too_few_draws_verify_nothing(cli, diode):
    said = cli(*diode(9), "yield=99%", "monte_carlo=50").stdout
    assert (
        "NOT VERIFIED: 50 draws are too few for a yield of 99 %, which takes at least 368" in said
    )
    assert "Verified" not in said and summary("d.json")["verified"] is False


def test_a_yield_out_of_reach_gives_the_best_and_what_limits_it(cli, diode):
    said = cli(*diode(1), "yield=99%", "least=area", code=1).stdout
    found = summary("d.json")
    assert found["parameters"] == {"copies": 99} and found["verified"] is False
    assert found["monte_carlo"]["yield"] == pytest.approx(2 * norm.cdf(99**0.5 / 8) - 1, abs=0.06)
    assert re.search(r"The best design found has a yield of \d\d.*\nLimiting: vout", said)


def test_a_short_run_without_a_failure_does_not_verify_a_high_yield(cli, own_circuit):
    lines = ".param k=7\nI1 0 out 1\nR1 out 0 {k+aunif(0, 1)}"
    path = own_circuit(lines, "parameters: {k: [7, 8]}\nspecs: {vout: {at_most: 8.1}}")
    cli(
        "size",
        "env=circuit",
        f"env.file={path}",
        "yield=99.5%",
        "monte_carlo=800",
        "budget=0",
        "out=d.cir",
    )
    found = summary("d.json")
    assert found["simulations"]["ngspice"] > 1300 and found["monte_carlo"]["draws"] == 800


def test_draws_correct_a_tail_that_the_slopes_miss(cli, diode):
    said = cli(*diode(3, "4m*sinh(agauss(0, 1, 1))"), "least=area", "yield=90%").stdout
    needed = (4 / 3 * np.sinh(norm.isf(0.05))) ** 2
    assert "That is too low" in said and summary("d.json")["verified"]
    assert needed < summary("d.json")["parameters"]["copies"] < 3 * needed


def test_variation_that_the_tables_lack_is_searched_on_ngspice(cli, own_circuit):
    lines = ".param k=7\nI1 0 out 1\nR1 out 0 {agauss(k, 2, 1)}"
    path = own_circuit(lines, "parameters: {k: [5, 7]}\nspecs: {vout: {at_most: 10}}")
    said = cli("size", "env=circuit", f"env.file={path}", "yield=90%", "budget=40", "out=d.cir")
    assert "The search for yield runs on ngspice" in said.stdout
    assert summary("d.json")["verified"] and summary("d.json")["parameters"]["k"] <= 6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["yield=100%"], "from 50% to 99.99%"),
        (["yield=high"], "Write it as yield=99%"),
        (["yeild=99%"], "Did you mean 'yield'"),
        (["monte_carlo=100"], "Add yield=99%"),
        (["yield=99%", "monte_carlo=1000000"], "100000"),
        (["bw=1k,2k,4k"], "Add least="),
        (["bw=1,2,4kHz", "least=current"], "the unit after each value"),
        (["out=a.html,b.html"], "at most one"),
        (["out=mine.html"], "did not write it"),
    ],
)
def test_a_mistake_is_explained_at_once(cli, own_circuit, tmp_path, words, message):
    path = own_circuit(FILTER, FILTER_FILE)
    (tmp_path / "mine.html").write_text("mine")
    assert message in cli("size", "env=circuit", f"env.file={path}", *words, code=2).stderr
    assert (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("key", "text", "values"),
    [
        ("ugbw", "10MHz,20MHz,40MHz", [1e7, 2e7, 4e7]),
        ("ugbw", "1e7, 2e7", [1e7, 2e7]),
        ("ugbw", "12,500,000", [1.25e7]),
        ("ugbw", "12,345,678", [12_345_678]),
        ("ibias", "1,5mA", [1.5e-3]),
        ("gain", "200,300,400", [200, 300, 400]),
        ("gain", "200,300", [200, 300]),
        ("phm", "55,60", [55.6]),
        ("phm", "[55,60,55]", [55, 60]),
    ],
)
def test_commas_separate_values_unless_they_are_part_of_one(opamp, key, text, values, caplog):
    words = {"gain": "300", "ugbw": "1MHz", "phm": "60", "ibias": "1mA", key: text}
    assert [case[f"target_{key}"] for case in listed_targets(opamp, words)] == values
    assert ("For several values" in caplog.text) == (len(values) == 1 and "000" not in text)


def test_each_point_of_a_trade_off_is_the_cheapest_and_runs_alone(cli, own_circuit):
    words = "env=circuit", f"env.file={own_circuit(FILTER, FILTER_FILE)}", "least=current"
    said = cli("size", *words, "bw=100kHz,9MHz,50kHz", "budget=900", "out=f.cir", code=1).stdout
    found = summary("f_trade_off.json")
    assert [each["verified"] for each in found["points"]] == [True, False, True]
    assert [each["parameters"]["r_top"] for each in found["points"]] == [1580, 100, 3170]
    assert found["points"][2]["cost"] == pytest.approx(1 / 3170, rel=1e-5) and not found["verified"]
    assert 50e3 < plain(Path("f_3.cir").read_text())["bandwidth"] < 50.3e3
    assert re.search(r"^2 +9 MHz +10 mA +MISSED", said, re.M)
    assert Path("f_trade_off.png").read_bytes().startswith(b"\x89PNG")


def test_of_135_corners_only_those_that_bind_are_searched(cli, own_circuit):
    loads, supplies, temperatures = [0.9, 1, 1.3, 1.1, 0.8], [100, 90, 110], list(range(0, 90, 10))
    corners = {"supply": [f"{x}%" for x in supplies], "temperature": temperatures}
    corners["parameters"] = {"load": [f"{x}n" for x in loads]}
    path = own_circuit(FILTER, f"{FILTER_FILE}corners: {json.dumps(corners)}")
    said = cli(
        "size", "env=circuit", f"env.file={path}", "least=current", "budget=900", "out=f.cir"
    )
    assert said.stdout.count("so the search went on there") == 1
    assert "missed at 100pct_0C_load1.3e-09, so" in said.stdout
    assert summary("f.json")["parameters"] == {"r_top": 1220} and summary("f.json")["verified"]
    assert (
        len(list(Path().glob("f*.cir"))) == len(list(product(loads, supplies, temperatures))) == 135
    )


CASCODE = """.param wn=4u
VDD vdd 0 1.2
VG g 0 0.5
VC c 0 0.62
Mlow mid g 0 0 nmos w={wn} l=0.2u
Xup out c mid stack
Mload out out vdd vdd pmos w=4u l=0.2u
Mswitch spare vdd 0 0 nmos w=4u l=0.2u
Rspare vdd spare 100k
.subckt stack d g s
Mtop d g s 0 nmos w=4u l=0.2u
Mdummy 0 0 0 0 nmos w=4u l=0.2u
.ends
"""


def test_saturation_and_the_operating_points_are_plain_ngspices(cli, own_circuit):
    reads = "".join(
        f"let {name.split('.')[-1]}_{key} = @{name}[{key}]\nprint {name.split('.')[-1]}_{key}\n"
        for name in ("mlow", "m.xup.mtop", "mload", "mswitch")
        for key in ("vds", "vdsat", "id", "gm", "gds")
    )
    card = f"{CARD}\n.option reltol=1e-6\n"
    theirs = plain(f"title\n{card}{CASCODE}.control\nop\n{reads}.endc\n.end")
    spare = {
        x: theirs[f"{x}_vds"] - theirs[f"{x}_vdsat"] for x in ("mlow", "mtop", "mload", "mswitch")
    }
    rest = """parameters: {wn: [3u, 5u]}
specs:
  saturation: {at_least: 50mV, except: [MSwitch, "*dummy"]}
  upper: {measure: saturation, at_least: 50mV, except: [mlow, mswitch, xup]}
  every: {measure: saturation, at_least: -1}
"""
    path = own_circuit(CASCODE, rest)
    right = [min(spare["mlow"], spare["mtop"], spare["mload"]), spare["mload"], spare["mswitch"]]
    assert_everywhere(load_circuit(path), right, atol=2e-3)

    said = cli("simulate", "env=circuit", f"env.file={path}", "out=d.json").stdout
    devices = summary("d.json")["devices"]
    assert list(devices) == ["Mlow", "Xup.Mtop", "Xup.Mdummy", "Mload", "Mswitch"]
    assert [devices[x]["region"] for x in ("Xup.Mdummy", "Mswitch")] == ["off", "triode"]
    current, gm, gds = (theirs[f"mload_{key}"] for key in ("id", "gm", "gds"))
    numbers = list(devices["Mload"].values())[2:]
    assert numbers == pytest.approx([current, gm / current, gm / gds, spare["mload"]], rel=1e-4)
    assert re.search(rf"^Mswitch +triode .* {1000 * spare['mswitch']:.0f} mV", said, re.M)
    with pytest.raises(UserError, match="Did you mean 'mswitch'"):
        load_circuit(own_circuit(CASCODE, rest.replace("MSwitch", "mswich")))


def test_the_regions_of_depletion_devices_and_older_models(cli, own_circuit):
    lines = """.param k=1
        .model dep nmos vto=-0.6
        .model p pmos vto=-0.6
        VDD vdd 0 {3*k}
        Mdep[1] vdd 0 0 0 dep
        Mon 0 0 vdd vdd p
        Moff 0 vdd vdd vdd p"""
    path = own_circuit(lines, "parameters: {k: [1, 2]}\nspecs: {ibias: {at_most: 1}}")
    cli("simulate", "env=circuit", f"env.file={path}", "simulator=ngspice", "out=d.json")
    regions = {name: each["region"] for name, each in summary("d.json")["devices"].items()}
    assert regions == {"Mdep[1]": "saturation", "Mon": "saturation", "Moff": "off"}


def test_a_result_of_the_users_called_saturation_stays_theirs(own_circuit):
    lines = f"{CASCODE}.control\nop\nlet saturation = 7\n.endc"
    path = own_circuit(lines, "parameters: {wn: [3u, 5u]}\nspecs: {saturation: {at_least: 1}}")
    assert_everywhere(load_circuit(path), [7], ways=["ngspice"])


@pytest.mark.usefixtures("kits")
@pytest.mark.parametrize("w_in", [10.0, 7.0, 6.999], ids=["inside", "on an edge", "near an edge"])
def test_a_sized_netlist_is_short_and_reads_like_the_users(own_circuit, w_in):
    own = (EXAMPLES / "sky130/ota.cir").read_text().partition("\n")[2].replace("w_in", "W_in")
    assert CONTINUOUS in own
    rest = (EXAMPLES / "sky130/ota.yaml").read_text().replace("netlist: ota.cir", "")
    circuit, values = load_circuit(own_circuit(own, rest)), np.array([w_in, 0.7, 8, 0.7, 12])
    text = design_deck(circuit, values)
    lines = text.splitlines()
    assert lines.index(f".param W_in={w_in:g}") < 8 and text.lower().count("w_in=") == 1
    assert any(
        line.startswith("XM1 mirror plus tail vss sky130_fd_pr__nfet_01v8 L={l_in} W={W_in}")
        for line in lines
    )
    assert text.index(".endc") < text.index(".model") and len(text) < 70_000
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orchestrator_circuits.circuit.one_design.unused_bins", lambda *_: set())
        whole = design_deck(circuit, values)
    assert len(whole) > 500_000 and plain(text) == plain(whole) and len(plain(text)) == 6


def test_the_datasheet_stands_alone_and_keeps_text_as_text(cli, own_circuit, tmp_path):
    lines = FILTER.replace("{load}", "{agauss(load, 10p, 1)}") + CASCODE.partition("1.2\n")[2]
    lines = lines.replace("Mload out out", "M<img/src> o o").replace("Xup out", "Xup o")
    lines = lines.replace("{wn}", "4u")
    path = own_circuit(lines, FILTER_FILE + "corners: {parameters: {load: [1n, 2n]}}")
    words = "env=circuit", f"env.file={path}", "simulator=ngspice", "monte_carlo=40", "out=<b>.html"
    cli("simulate", *words)
    assert ".model" not in (tmp_path / "<b>.html").read_text()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page, asked = browser.new_page(viewport={"width": 375, "height": 667}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "<b>.html").as_uri())
        assert len(asked) == 1 and page.evaluate("document.body.scrollWidth") <= 375
        assert "misses bandwidth" in page.locator(".verdict.bad").inner_text()
        assert page.locator("td.bad").all_inner_texts() == ["MISSED", "79.58 kHz ✗"]
        widths = page.evaluate("[...document.images].map(x => x.naturalWidth)")
        assert len(widths) == 3 and all(widths)
        text = page.locator("body").inner_text()
        assert all(x in text for x in ("M<img/src>", "out=<b>.html", ".param R_top=1k", "40 draws"))
