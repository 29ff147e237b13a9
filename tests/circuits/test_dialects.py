"""Netlists mean what they mean to plain ngspice, or what their own simulator meant by them."""

import numpy as np
import pytest
from plain_ngspice import plain
from three_ways import assert_everywhere, measured

from orchestrator import UserError
from orchestrator_circuits.circuit.keeping import Keeper
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.cross_check import cross_check
from orchestrator_circuits.ngspice.program import Program
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.spice import expressions
from orchestrator_circuits.spice.dialects import respelled
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.table.simulator import TableSimulator

STAGE = """.param w1=5u
vdd vdd 0 1.2
vin in 0 dc 0.45 ac 1
m1 out in 0 0 nmos w={w1} l=0.2u
rl vdd out 10k
cl out 0 1.5p
ib vdd 0 10u"""
STAGE_FILE = """parameters: {w1: [4u, 6u]}
specs: {gain: {at_least: 2}, bw: {at_least: 1MHz}, ibias: {at_most: 1mA}}"""
LTSPICE = """
.model NMOS NMOS
.model PMOS PMOS
.lib C:\\Program Files\\LTC\\LTspiceXVII\\lib\\cmp\\standard.mos
cl out 0 1.5p
.backanno"""
DIVIDER = ".param r=1k\nvin in 0 dc 1 ac 1\nr0 in out {r}\n"
VOUT = "parameters: {r: [500, 2k]}\nspecs: {vout: {at_least: 0.1}}"
LATCH = """.param k=1
vdd vdd 0 1.2
m1 out n 0 0 nmos w=10u l=0.2u m={k}
m2 n out 0 0 nmos w=10u l=0.2u
m3 out n vdd vdd pmos w=10u l=0.2u
m4 n out vdd vdd pmos w=10u l=0.2u
"""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("10u", "10\N{GREEK SMALL LETTER MU}", "Greek mu"),
        ("10u", "10\N{MICRO SIGN}A", None),
        ("1.5p", "1p5", "'1p5' is read as 1.5p"),
        ("1.5p", "1,5pF", "is read as 1.5pf"),
        ("1.5p", "1500000aF", "atto"),
        ("10k", "0.01x", "HSPICE's x"),
        ("10k", "9k+1k", "needs braces"),
        (" 1.2", " 1V2", "'1v2' is read as 1.2"),
        (" out ", " /out ", None),
        ("10k", "{5k--(2k)+-max(-3k,-4k)}", "loses this sign"),
        (" 0 ", " gnd! ", "'gnd!' is read as ground"),
        ("w1=5u", "w1=5u, unused=1", None),
        ("10k", "{r}\n.param r=5k * 2 unused=1", "ends a value at a space"),
        ("\ncl out 0 1.5p", LTSPICE, "this model is empty"),
    ],
)
def test_a_dialect_reads_as_the_plain_spelling(own_circuit, caplog, old, new, named):
    circuit = load_circuit(own_circuit(STAGE.replace(old, new), STAGE_FILE))
    assert named in caplog.text if named else not caplog.text
    assert_everywhere(circuit, [5.4395, 13.37e6, 55.5e-6], rtol=3e-3)
    cross_check(circuit, TableSimulator())


@pytest.mark.parametrize(
    "line",
    [
        "d1 1v8 3v3 1n4148",
        "x1 1p5 2x sky130_fd_pr__res_high_po_0p35 l=1e-6",
        "b1 a 0 v=2*v(1p8)+i(v2x)",
        "e1 a 0 poly(2) 1v8 0 3v3 0 0 1 1",
        "i1 a 0 dc 1a ac 1a",
        "r1 a b 1.5e-3kohm tc1=-1e-3",
        "v1 a 0 pulse(0 1.2v 1ns 1ns 1ns 5us)",
        ".model 2n2222 npn(is=1e-14 version=4.5.0)",
        ".param a = 1 + 2",
    ],
)
def test_names_and_plain_numbers_are_left_alone(caplog, line):
    assert respelled([Statement(line, "file", 1)])[0].text == line and not caplog.text


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("r1 out 0 1000q", "ngspice drops the 'q' of '1000q'"),
        ("r1 out 0 {1e6*1mil}", "reads '1mil' as 1m"),
        ("r1 out 0 1k\nc1 out lost 1p\nc2 lost 0 1p", "'lost' has no DC path to ground"),
        ("r1 out 0 1k\nr2 otu 0 1k", "nothing else is on the node 'otu'"),
        ("x1 out s\n.subckt s a\nr1 a vss 1k\nr2 a 0 1k\n.ends", "else is on the node 'vss'"),
    ],
)
def test_what_ngspice_passes_over_is_named(own_circuit, caplog, line, named):
    circuit = load_circuit(own_circuit(DIVIDER + line, VOUT))
    assert named in caplog.text
    assert_everywhere(circuit, [0.5], ["ngspice"])


@pytest.mark.parametrize(
    ("lines", "volts"),
    [
        (".param a=-5\nr1 out 0 {1000+a**3+2^3^2}", 0.5432),
        ("r1 out 0 {800+2*-10^2}", 0.5),
        (".subckt s a b r=1 q=1\nr1 a b {q}\n.ends\nx1 out 0 s r={0.3*r} q={2*r}", 0.375),
        (".param q=1k\n.subckt s a r=1 q=1\nr1 a 0 {r}\n.ends\nx1 out s r={3*q} q={2*r}", 0.75),
        (".global g\nvg g 0 0.5\n.subckt s a g\nr1 a g 1k\n.ends\nx1 out 0 s", 0.75),
        (".param b=2\n.if (b==1)\nr1 out 0 1\n.elseif (b>1)\nr1 out 0 3k\n.endif", 0.75),
        (".subckt s a b=0\n.if (b)\nr1 a 0 1k\n.else\nr1 a 0 3k\n.endif\n.ends\nx1 out s", 0.75),
    ],
)
def test_scopes_operators_and_branches_are_ngspices(own_circuit, lines, volts):
    script = ".control\nop\nlet volts = v(out)\nprint volts\n.endc"
    assert plain(f"title\n{DIVIDER}{lines}\n{script}")["volts"] == pytest.approx(volts, 1e-4)
    assert_everywhere(load_circuit(own_circuit(DIVIDER + lines, VOUT)), [volts])


@pytest.mark.parametrize(
    "lines", [".temp 127\n.options temp=77", ".option temp=127", ".param t=127\n.temp {t}"]
)
def test_temp_beats_the_option(own_circuit, lines):
    circuit = load_circuit(own_circuit(f"{DIVIDER}r1 out 0 1k tc1=0.02\n{lines}", VOUT))
    assert_everywhere(circuit, [0.75], ["ngspice", "verifier"])
    cross_check(circuit, NgspiceSimulator())


@pytest.mark.parametrize("high", [0, 1.2])
def test_a_nodeset_picks_the_state_of_a_latch(own_circuit, high):
    lines = f"{LATCH}.nodeset v(n)={1.2 - high} v(out)={high}"
    rest = "parameters: {k: [1, 3]}\nspecs: {ibias: {at_most: 1mA}, vout: {at_least: 0.1}}"
    circuit = load_circuit(own_circuit(lines, rest))
    for way in ("table", "ngspice", "verifier"):
        current, volts = measured(way, circuit)
        assert current == pytest.approx(5.7e-9, rel=0.02), way
        assert volts == pytest.approx(high, rel=0.02, abs=1e-4), way


def test_the_area_is_that_of_the_branch_that_is_taken(own_circuit):
    lines = """.param w=10u
        vdd vdd 0 1.2
        r1 vdd out 10k
        .if (w > 15u)
        m1 out out 0 0 nmos w={10*w} l=1u
        .else
        m2 out out 0 0 nmos w={w} l=1u
        .endif"""
    rest = "parameters: {w: [5u, 20u]}\nspecs: {area: {at_most: 50um2}, vout: {at_least: 0.1}}"
    circuit, designs = load_circuit(own_circuit(lines, rest)), [[10e-6], [20e-6]]
    ours, theirs = (measured(way, circuit, designs) for way in ("ngspice", "verifier"))
    np.testing.assert_allclose(ours[:, 0], [10e-12, 200e-12])
    np.testing.assert_allclose(ours, theirs, 1e-4)
    with pytest.raises(UserError, match=r"\.if on a sized parameter"):
        measured("table", circuit)


@pytest.mark.parametrize("supply", ["80%", "0.96"])
@pytest.mark.parametrize(
    "source",
    [
        "dc 1.2 pwl(0 0 1n 1.2)",
        "pwl(0,0, 1n,1.2)",
        "dc {vs} pulse(0 1.2 1n 1n 1n 1 2)",
        "pulse 0 {vs} 1n 1n 1n 1 2",
        "sin({2*vs/2} 1u 1g) ac 1",
    ],
)
def test_a_corner_moves_a_supplys_waveform(own_circuit, source, supply):
    lines = f""".param r=1k vs=1.2
        vdd vdd 0 {source}
        r1 vdd out {{r}}
        r2 out 0 1k
        .tran 0.1n 10n
        .meas tran top max v(out)"""
    rest = "parameters: {r: [500, 2k]}\nspecs: {top: {at_least: 0.5}}\n"
    circuit = load_circuit(own_circuit(lines, f"{rest}corners: [{{supply: {supply}}}]"))
    assert_everywhere(circuit, [0.48], ["ngspice"])


def test_a_lib_line_with_one_word_includes_its_file_also_in_a_run(own_circuit, tmp_path):
    (tmp_path / "load.lib").write_text(".param load=3k\n")
    path = own_circuit(f"{DIVIDER}.lib load.lib\nr1 out 0 {{load}}", VOUT)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.yaml").touch()
    kept = Keeper(load_circuit(path), tmp_path / "run/inputs").keep_circuit(path)
    (tmp_path / "load.lib").unlink()
    assert_everywhere(load_circuit(kept), [0.75], ["table"])


@pytest.mark.parametrize("verb", [["size"], ["algo=ppo", "train.steps=4096"]], ids=" ".join)
def test_a_mismatch_with_plain_ngspice_stops_a_search_and_a_training(cli, own_circuit, verb):
    """In its HSPICE mode ngspice keeps the sign of a power's base, and the tables do not."""
    path = own_circuit(f"{DIVIDER}r1 out 0 {{2000+(-10)**3}}", VOUT)
    path.with_name(".spiceinit").write_text("set ngbehavior=hs\n")
    said = cli(*verb, "env=circuit", f"env.file={path}", code=2).stderr
    assert "'vout' is 0.75 V on this simulator, and plain ngspice gives 0.5 V" in said
    if verb == ["size"]:
        cli(*verb, "env=circuit", f"env.file={path}", "env.cross_check=false")


def test_the_cross_check_sees_a_fault_in_a_meas_line(own_circuit, monkeypatch):
    lines = f"{DIVIDER}r1 out 0 1k\n.tran 1n 9n\n.meas tran top max v(out)\n"
    lines += ".meas tran share param='top*sqrt(k)'\n.param k={2^2}"
    rest = "parameters: {r: [500, 2k]}\nspecs: {share: {at_least: 0.1}}"
    cross_check(load_circuit(own_circuit(lines, rest)), NgspiceSimulator())
    monkeypatch.setitem(expressions._OPERATORS[-1], "^", np.subtract)
    with pytest.raises(UserError, match=r"'share' is .* plain ngspice gives 1\."):
        cross_check(
            load_circuit(own_circuit(lines.replace("2^2", "2.0^2"), rest)), NgspiceSimulator()
        )


def test_the_cross_check_of_size_has_the_simulators_settings(cli, own_circuit, monkeypatch):
    open_bench, limits = NgspiceSimulator.open_bench, []

    def watched(simulator, circuit):
        limits.append(simulator.timeout_seconds)
        return open_bench(simulator, circuit)

    monkeypatch.setattr(NgspiceSimulator, "open_bench", watched)
    words = "env=circuit", f"env.file={own_circuit(f'{DIVIDER}r1 out 0 3k', VOUT)}"
    cli("size", *words, "simulator=ngspice", "simulator.timeout_seconds=77")
    assert limits == [77, 77], "the search's bench, and the cross-check's"


def test_a_circuit_that_passed_is_not_cross_checked_again(own_circuit, monkeypatch):
    run, runs = Program.run, []
    monkeypatch.setattr(Program, "run", lambda *given: runs.append(1) or run(*given))

    def is_checked(load, simulator):
        runs.clear()
        cross_check(load_circuit(own_circuit(f"{DIVIDER}r1 out 0 {load}", VOUT)), simulator)
        return bool(runs)

    assert is_checked("1k", TableSimulator()) and not is_checked("1k", TableSimulator())
    assert is_checked("2k", TableSimulator()) and is_checked("1k", NgspiceSimulator())


def test_the_tables_take_a_supply_whose_waveform_a_corner_moved(own_circuit):
    lines = ".param r=1k\nvdd vdd 0 dc 1.2 pwl(0 0 1n 1.2)\nr1 vdd out {r}\nr2 out 0 1k"
    assert_everywhere(load_circuit(own_circuit(lines, f"{VOUT}\ncorners: {{supply: 80%}}")), [0.48])
