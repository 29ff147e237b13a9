"""The real models of sky130 and gf180, on both simulators and beside plain ngspice."""

import json
import re
import shutil
from contextlib import closing

import numpy as np
import pytest
from kit_lines import BINNED, CONTINUOUS, EXAMPLES, gf180
from plain_ngspice import plain

from orchestrator import UserError
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.session import LIBRARY_VARIABLE
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.ngspice.standalone import design_deck
from orchestrator_circuits.specs.search import scatter
from orchestrator_circuits.spice.mismatch import without_mismatch
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.table.simulator import TableSimulator

pytestmark = pytest.mark.usefixtures("kits")
BOTH = pytest.mark.parametrize("simulator", [TableSimulator(), NgspiceSimulator()], ids=repr)
STAGE = """.param wn=5u
XM1 out in 0 0 nmos_3p3 W={wn} L=1u
R1 vdd out 20k
VDD vdd 0 3.3
VIN in 0 dc 0.9 ac 1
"""
GAIN = "parameters: {wn: [4u, 6u]}\nspecs: {gain: {at_least: 3}}\n"
NOMINAL = ".param sw_stat_global=0 sw_stat_mismatch=0\n"
PRINT_GAIN = ".control\nac lin 1 1 1\nlet gain = vm(out)\nprint gain\n.endc\n"


def as_xschem_writes(gap):
    return (
        f"ad='int((nf+1)/2) * W/nf * {gap}' as='int((nf+2)/2) * W/nf * {gap}'\n"
        f"+ pd='2*int((nf+1)/2) * (W/nf + {gap})' ps='2*int((nf+2)/2) * (W/nf + {gap})' "
        f"nrd='{gap} / W' nrs='{gap} / W' sa=0 sb=0 sd=0"
    )


def measure(simulator, circuit, values=None):
    values = circuit.grid.values(circuit.grid.start)[None] if values is None else values
    with closing(simulator.open_bench(circuit)) as bench:
        return bench.simulate(np.array(values, float))


def assert_agree(circuit, count=12, tolerance=1e-2):
    values = circuit.grid.values(scatter(circuit.grid, np.random.default_rng(0), count))
    ours, theirs = (measure(each, circuit, values) for each in BOTH.args[1])
    assert theirs.failed.mean() < 0.5
    np.testing.assert_allclose(ours.specs, theirs.specs, rtol=tolerance)
    assert np.nanstd(np.log(theirs.specs), axis=0).max() > 0.05, "the sizes must matter"
    # An env simulates no design in a step in which all its copies reset.
    for each in BOTH.args[1]:
        assert measure(each, circuit, values[:0]).specs.shape == (0, len(circuit.specs))


@BOTH
@pytest.mark.parametrize(
    "head",
    [
        gf180("typical"),
        gf180("typical", "diode_typical", "res_typical", "moscap_typical") + NOMINAL,
    ],
    ids=["as shipped", "usual sections"],
)
def test_a_gf180_stage_has_its_nominal_gain(own_circuit, simulator, head):
    circuit = load_circuit(own_circuit(head + STAGE + PRINT_GAIN, GAIN))
    gains = measure(simulator, circuit, [[5e-6]] * 3).specs[:, 0]
    np.testing.assert_allclose(gains, 3.0956, rtol=2e-5 if "Ng" in repr(simulator) else 1e-3)


def test_mismatch_is_off_unless_asked_for_and_that_is_said(cli, own_circuit, tmp_path):
    words = "env=circuit", f"env.file={own_circuit(gf180('typical') + NOMINAL + STAGE, GAIN)}"
    assert "ismatch" not in cli("simulate", *words).stderr
    own_circuit(gf180("typical") + STAGE, GAIN)
    said = cli("size", *words, "out=a.cir")
    assert "Mismatch was on (sw_stat_mismatch), and is turned off" in said.stderr
    assert [plain((tmp_path / "a.cir").read_text()) for _ in range(2)] == [{"gain": 3.09564}] * 2

    circuit = load_circuit(own_circuit(gf180("typical") + STAGE, GAIN + "mismatch: true"))
    assert np.ptp(measure(NgspiceSimulator(), circuit, [[5e-6]] * 5).specs) > 1e-3
    assert "NOT VERIFIED: mismatch is on" in cli("size", *words, "gain=2", "out=a.cir").stdout
    assert json.loads((tmp_path / "a.json").read_text())["verified"] is False


@pytest.mark.parametrize(
    ("line", "volts"),
    [
        (".param x = {1+2} + q*AGAUSS(max(2, 1), 1, 1) y='gauss(3,1,1)'\nv1 a 0 {x+y}", 16),
        ("i1 0 a 1\nr1 a 0 r=aunif(q, 1)", 5),
        ("b1 a 0 v=2*agauss(q, 1, 1)+unif(1,1)", 11),
    ],
)
def test_any_kits_draws_become_their_nominal_values(line, volts):
    lines = without_mismatch([Statement(each, "", 0) for each in line.lower().splitlines()])
    deck = "\n".join(["title", ".param q=5", *(each.text for each in lines)])
    assert "gauss" not in deck and "unif" not in deck
    assert plain(f"{deck}\n.control\nop\nprint a\n.endc\n.end") == {"a": volts}


@pytest.mark.parametrize(
    ("called", "process", "meant"),
    [
        (["res_typical", "typical"], "ss", ["res_typical", "ss"]),
        (["typical", "res_typical"], "res_ss", ["typical", "res_ss"]),
        (["typical", "res_typical"], "ff+res_ss", ["ff", "res_ss"]),
        (["typical", "res_typical"], "[[res_ff, ss]]", ["ss", "res_ff"]),
        (["ff", "res_typical"], "tt", ["typical", "res_typical"]),
    ],
)
def test_each_section_of_a_corner_replaces_its_own_family(own_circuit, called, process, meant):
    stage = STAGE.replace("R1 vdd out 20k", "XR1 vdd out 0 ppolyf_u r_width=1u r_length=50u")
    path = own_circuit(gf180(*called) + stage, f"{GAIN}corners: {{process: {process}}}")
    theirs = plain(f"title\n{gf180(*meant)}{NOMINAL}{stage}{PRINT_GAIN}.end")["gain"]
    assert measure(NgspiceSimulator(), load_circuit(path)).specs[0, 0] == pytest.approx(
        theirs, 1e-4
    )


def test_two_sections_of_one_family_are_refused(own_circuit):
    with pytest.raises(UserError, match=r"'ss' and 'ff' .* one family"):
        load_circuit(own_circuit(gf180("typical") + STAGE, GAIN + "corners: {process: ss+ff}"))


@BOTH
def test_the_width_of_a_finger_picks_the_bin_on_sky130(own_circuit, simulator):
    lines = """.param wn=8
        XM1 vdd g 0 0 sky130_fd_pr__nfet_01v8 W={wn} L=0.5 nf=8
        VDD vdd 0 0.9
        VG g 0 0.7"""
    rest = "parameters: {wn: [7, 9]}\nspecs: {ibias: {at_most: 1mA}}"
    circuit = load_circuit(own_circuit(CONTINUOUS + lines, rest))
    assert circuit.grid.step == [0.1]
    assert measure(simulator, circuit).specs[0, 0] == pytest.approx(15.48e-6, rel=1e-3)
    assert gate_area(circuit, np.array([[8.0]])) == pytest.approx(4e-12, abs=0)
    assert sum(len(each.text) for each in circuit.statements) < 300_000, "a kit has 2.5 MB"


@pytest.mark.parametrize("library", [CONTINUOUS, BINNED], ids=["continuous", "binned"])
def test_sky130_agrees_across_bins_with_its_resistors_and_capacitors(own_circuit, library):
    lines = f""".param wn=3 len=1 copies=2 side=20 run=8
        XM1 out in foot 0 sky130_fd_pr__nfet_01v8 L={{len}} W={{wn}} nf=1 {as_xschem_writes(0.29)}
        + mult={{copies}} m={{copies}}
        XR1 vdd out 0 sky130_fd_pr__res_xhigh_po W=0.69 L={{run}} mult=1 m=1
        XR2 foot 0 0 sky130_fd_pr__res_high_po_1p41 L=3 mult=1 m=1
        XR3 out 0 0 sky130_fd_pr__res_high_po W=1 L=300 mult=2 m=2
        XC1 out 0 sky130_fd_pr__cap_mim_m3_1 W={{side}} L=20 MF={{copies}} m={{copies}}
        VDD vdd 0 1.4
        VIN in 0 dc 0.7 ac 1"""
    rest = """parameters: {wn: [2.5, 4], len: [0.7, 1], copies: [1, 4], side: [5, 30], run: [2, 9]}
specs: {gain: {at_least: 1}, bw: {at_least: 1}, ibias: {at_most: 1}, vout: {at_least: 1}}"""
    circuit = load_circuit(own_circuit(library + lines, rest))
    assert circuit.grid.step.tolist() == [0.01, 0.01, 1, 0.1, 0.1]
    assert_agree(circuit)
    # A sized netlist needs no .spiceinit to give what the kit's own settings give.
    theirs = measure(NgspiceSimulator(), circuit).specs[0]
    alone = plain(design_deck(circuit, circuit.grid.values(circuit.grid.start)))
    np.testing.assert_allclose([alone[name] for name in circuit.specs], theirs, rtol=1e-4)


def test_sized_fingers_and_noise_agree(own_circuit):
    lines = f""".param wf=2 fingers=3
        XM1 out in vdd vdd sky130_fd_pr__pfet_01v8 L=0.5 W={{wf*fingers}} nf={{fingers}}
        + {as_xschem_writes(0.29)} mult=1 m=1
        R1 out 0 {{100k/fingers}}
        C1 out 0 30f
        VDD vdd 0 1.4
        VIN in 0 dc 0.4 ac 1"""
    rest = """parameters: {wf: [1.5, 2.5], fingers: [1, 9]}
noise_band: [1k, 1meg]
specs: {gain: {at_least: 1}, bw: {at_least: 1}, output_noise: {at_most: 1}}"""
    assert_agree(load_circuit(own_circuit(CONTINUOUS + lines, rest)), tolerance=2e-2)


def test_gf180s_passives_follow_their_voltage(own_circuit):
    lines = """.param volts=1 side=20u
        VDD vdd 0 3.3
        VIN in 0 dc {volts} ac 1
        XR1 in out 0 ppolyf_u_1k r_width=1u r_length={2*side} m=1
        XC1 out 0 nmoscap_3p3 c_width={side} c_length=200u m=2
        XC2 out 0 mim_2p0fF c_width={side} c_length=5u
        R2 out 0 rm1_model w=0.1u l={1000*side}
        .model rm1_model r rsh=2"""
    head = gf180("res_typical", "mimcap_typical", "moscap_typical")
    rest = "parameters: {volts: [0.1, 2], side: [10u, 40u]}\n"
    rest += "specs: {bw: {at_least: 1}, vout: {at_least: 1}}"
    assert_agree(load_circuit(own_circuit(head + lines, rest)), count=30)


def test_a_network_is_not_taken_for_one_of_a_kits_passives(own_circuit):
    lines = ".param r=10k\n.subckt zero a b\nr1 a c {r} tc1=0\nc1 c b 5p\n.ends\nv1 in 0 ac 1\n"
    rest = "parameters: {k: [1, 2]}\nspecs: {gain: {at_least: 1}}"
    circuit = load_circuit(own_circuit(lines + ".param k=1\nr0 in out {k}\nx1 out 0 zero", rest))
    with pytest.raises(UserError, match=r"a time constant of its own.*simulator=ngspice"):
        TableSimulator().open_bench(circuit)


def test_a_multiplier_counts_as_it_does_on_ngspice(own_circuit, caplog):
    lines = gf180("typical") + STAGE.replace("L=1u", "L=1u m=3")
    circuit = load_circuit(own_circuit(lines, GAIN))
    ours, theirs = (measure(each, circuit).specs[0, 0] for each in BOTH.args[1])
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert ("ignores m= on 'nmos_3p3'" in caplog.text) == (theirs == pytest.approx(3.0956, 1e-4))


def test_circuits_share_their_tables(own_circuit, monkeypatch, tmp_path):
    first = measure(TableSimulator(), load_circuit(own_circuit(gf180("typical") + STAGE, GAIN)))
    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    other = (
        gf180("typical", "res_typical") + NOMINAL + STAGE.replace("{wn}", "{k*1u}") + ".param k=5"
    )
    rest = "parameters: {k: {low: 3.6, high: 8, step: 0.2}}\nspecs: {gain: {at_least: 3}}"
    second = measure(TableSimulator(), load_circuit(own_circuit(other, rest)))
    np.testing.assert_allclose(second.specs, first.specs, rtol=1e-6)


def test_only_the_safe_settings_of_a_spiceinit_count(cli, untracked, own_circuit, tmp_path):
    lines = gf180("typical") + NOMINAL + STAGE.replace("L=1u", "L=1u nf=8")
    path, deck = own_circuit(lines, GAIN), f"title\n{lines}{PRINT_GAIN}.end"
    settings = "set NGBEHAVIOR = hsa ; by fingers\noption temp=60"

    def gain(*words):
        said = cli("simulate", *words, "out=a.json")
        assert re.search(r"^gain .* [+-]0\.\d\d %", said.stdout, re.M)
        return json.loads((tmp_path / "a.json").read_text())["specs"]["gain"], said.stderr

    before, said = gain("env=circuit", f"env.file={path}")
    assert before == pytest.approx(plain(deck)["gain"], rel=1e-4) and "wnflag=1" in said
    (tmp_path / ".spiceinit").write_text(f"{settings}\nshell touch {tmp_path}/ran\n")
    after, _ = gain("env=circuit", f"env.file={path}")
    assert after == pytest.approx(plain(deck, settings.replace(" = ", "=").lower())["gain"], 1e-4)
    assert abs(after / before - 1) > 0.01
    small = "env.survey_budget=1000", "env.num_envs=64", "train.steps=1024", "train.test=false"
    cli("env=circuit", f"env.file={path}", *small)
    cli("size", "gain=2")
    (tmp_path / ".spiceinit").write_text("option temp=-40")
    assert gain("run=latest")[0] == after
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("lines", "rest", "message"),
    [
        (gf180("typical") + STAGE, "[0.1u, 6u]", r"xm1: W can be 0.1 um.* wmin = 0.22 um. Keep wn"),
        (gf180("typical") + STAGE, "[1, 6]", r"wmax = 100.001 um.* in metres, as in 1u"),
        (
            CONTINUOUS + ".param wn=2\nXM1 out out 0 0 sky130_fd_pr__nfet_01v8 W={wn} L=0.5 nf=4",
            "[1, 6]",
            r"W per finger can be 0.25 um.* wmin = 0.42 um.* units of 1 um",
        ),
        (".lib /nowhere/sky130.lib.spice tt", "[1, 6]", "python -m orchestrator kit sky130"),
        (STAGE, "[1u, 6u]", "no .lib line loads the device 'nmos_3p3'.* kit gf180"),
        (".lib $MY_KIT/a.lib tt", "[1, 6]", r"Set \$MY_KIT, or write the path out"),
        (STAGE.replace("nmos_3p3", "sg13_lv_nmos"), "[1u, 6u]", "OSDI"),
        (STAGE + ".control\npre_osdi psp103.osdi\n.endc", "[1u, 6u]", "OSDI"),
        (".param wn=1\nn1 out 0 0 0 lv\n.model lv psp103va type=1", "[1, 6]", "OSDI"),
    ],
    ids=range(9),
)
def test_a_mistake_with_a_kit_is_explained(own_circuit, lines, rest, message):
    rest = f"parameters: {{wn: {rest}}}\nspecs: {{vout: {{at_least: 1}}}}"
    with pytest.raises(UserError, match=message):
        load_circuit(own_circuit(lines, rest))


def test_a_kit_is_found_without_the_variable_and_fetched_once(cli, kits, monkeypatch, tmp_path):
    monkeypatch.delenv("PDK_ROOT")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    path = EXAMPLES / "gf180/opamp.yaml"
    said = cli("simulate", "env=circuit", f"env.file={path}", code=2).stderr
    assert "python -m orchestrator kit gf180" in said
    shutil.copytree(kits / "gf180mcu", tmp_path / "orchestrator/pdk/gf180mcu")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert str(tmp_path) in cli("kit", "gf180").stdout
    assert [each.name for each in load_circuit(path).corners][1] == "ss_res_ss_mimcap_ss"
    assert "Did you mean 'sky130'" in cli("kit", "sky13", code=2).stderr
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert "pip could not download sky130" in cli("kit", "sky130", code=2).stderr


def test_the_sky130_example_trains_on_the_tables_and_holds_on_ngspice(
    cli, untracked, tmp_path, monkeypatch
):
    """Its sizes are kept to a few cells, and its search is short. The benchmark runs it whole."""
    shutil.copytree(EXAMPLES / "sky130", tmp_path / "mine")
    text = (tmp_path / "mine/opamp.yaml").read_text()
    text = re.sub(r"(l_in|l_load): .*", r"\1: [0.5, 0.9]", text)
    text = re.sub(r"(w_\w+): .*", r"\1: [7.5, 24]", text).replace("[5MHz, 40MHz]", "[20MHz, 40MHz]")
    (tmp_path / "mine/opamp.yaml").write_text(text + "search_budget: 20k\n")
    small = "env.survey_budget=10000", "train.steps=32768", "train.test=false"
    cli("env=circuit", "env.file=mine/opamp.yaml", "algo=ppo", *small)
    monkeypatch.setenv("PDK_ROOT", str(tmp_path))  # The run has its own copy of the models.
    assert sum(each.stat().st_size for each in tmp_path.glob("outputs/runs/*/inputs/*/*")) < 10e6
    cli("evaluate", "simulator=ngspice", "count=20", "out=cases.csv")
    assert np.genfromtxt(tmp_path / "cases.csv", delimiter=",", names=True)["success"].mean() >= 0.8
    targets = "gain=65dB", "ugbw=25MHz", "phm=60", "power=1mW", "least=current", "budget=3000"
    cli("size", *targets, "out=amp.cir")
    summary = json.loads((tmp_path / "amp.json").read_text())
    assert summary["verified"] and summary["specs"] == plain((tmp_path / "amp.cir").read_text())


@pytest.mark.parametrize("kit", ["gf180", "sky130"])
def test_an_example_settles_and_slews(cli, tmp_path, kit):
    """Both are transients, which crawl on gf180's capacitors at the usual tolerance."""
    shutil.copytree(EXAMPLES / kit, tmp_path / kit)
    path = tmp_path / kit / "opamp.yaml"
    text = path.read_text().partition("specs:")[0]
    path.write_text(f"{text}specs: {{phm: {{at_least: 30}}, slew: {{at_least: 1e5}}}}\n")
    words = "env=circuit", f"env.file={path}", "simulator=ngspice", "out=design.json"
    assert "time-out" not in cli("simulate", *words).stderr
    specs = json.loads((tmp_path / "design.json").read_text())["specs"]
    assert 30 < specs["phm"] < 90 and 1e5 < specs["slew"] < 1e8
