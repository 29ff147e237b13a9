"""Expressions, decks and netlists."""

import random
from contextlib import suppress

import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.spice.deck import Reader
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.netlist import parse_netlist
from orchestrator_circuits.spice.outline import Outline


def tower(depth, width):
    """Subcircuits that each hold `width` of the next."""
    lines = [f".subckt s{depth} a\nr1 a 0 1\n.ends", "x1 a s1"]
    for level in range(1, depth):
        lines += [f".subckt s{level} a", *(f"x{n} a s{level + 1}" for n in range(width)), ".ends"]
    return "\n".join(lines)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "deck.cir").write_text(text)
        return Reader().read(tmp_path / "deck.cir", titled=False)

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("10pF", 1e-11),
        ("1Meg", 1e6),
        ("1M", 1e-3),
        ("-2.5e3k", -2.5e6),
        ("{2 * (w1 + 1u)}", 6e-6),
        ("'max(lambda, 2)^2 / sqrt(4)'", 4.5),
    ],
)
def test_expressions_follow_spice(text, value):
    assert parse_expression(text)({"w1": 2e-6, "lambda": 3}) == pytest.approx(value, abs=0)


@pytest.mark.parametrize(
    "text", ["open('x')", "a.b", "[1]", "1 if 2 else 3", "max(1)", "", "-" * 500 + "1", "1e999"]
)
def test_only_arithmetic_is_an_expression(text):
    with pytest.raises(ValueError, match=r"expression|large"):
        parse_expression(text)


def test_a_deck_has_its_includes_and_no_commands(read, tmp_path):
    (tmp_path / "My Models.lib").write_text(".lib tt\nr2 a 0 1\n.endl\n.lib ff\nr3 a 0 1\n.endl\n")
    text = 'R1 a\n* note\n+ 0 1k ; why\n.CONTROL\nop\n.endc\n*#op\n.lib "My Models.lib" FF\n.end'
    assert [line.text for line in read(text)] == ["r1 a 0 1k", "r3 a 0 1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".include deck.cir", "includes itself"),
        (".include absent.lib", "absent.lib is not a file"),
        ("r1 a 0 1\nq1 c b e npn", r"line 2 .*simulator=ngspice"),
        ("v1 a 0 sin(0 1 1k)", r"line 1 .*simulator=ngspice"),
        ("m1 d g s b nmos delvto=1", "'delvto' is not one of"),
        ("r1 a 0 {size}", "'size' is not defined"),
        (".param a={b} b={a}\nr1 a 0 {a}", "circular"),
        ("x1 a b lost", "Unknown subcircuit 'lost'"),
        (".subckt s a\nx1 a s\n.ends\nx1 a s", "contains itself"),
        (".subckt s a\n.ends\nx1 a b s", "has 1 ports, not 2"),
        (".subckt s a\n.ends\nx1 a s m=2", r"'m='.*simulator=ngspice"),
        (".subckt s a\nr1 a 0 1", "no .ends"),
        ("r1 a 0 1\n.control\nc1 a 0 1p", "line 2: this .control has no .endc"),
        (".ends", "no .subckt is open"),
        pytest.param(tower(17, 1), "nest at most 16 deep", id="deep"),
        pytest.param(tower(12, 10), "may have 100,000 lines", id="wide"),
        pytest.param(".subckt s a\n" * 5000, "nest at most 16 deep", id="definitions"),
        pytest.param("r1 a 0 " + "{" * 100_000, "at most 20,000 characters", id="long"),
        (".options x=`echo`", "may not load code or run programs"),
        (".model p d_process (process_file=x)", "may not load code or run programs"),
        ("r1 a 0 1\nR1 a 0 2", "defined twice"),
    ],
)
def test_a_bad_netlist_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        parse_netlist(Outline(read(text)))


def test_parameters_resolve_in_any_order_and_follow_a_design(read):
    netlist = parse_netlist(
        Outline(read(".param c = 2 * b, b={a+1}\n.param a=1 d=5\nr1 a 0 {c*d}"))
    )
    assert netlist.scope({"a": 3}) == {"a": 3, "b": 4, "c": 8, "d": 5}
    assert netlist.following(["a"]) == {"a", "b", "c"}


def test_subcircuits_have_their_own_nodes_and_parameters(read):
    text = """.param r=7 unused={agauss(1, 2, 3)}
        .global rail
        .subckt pair a b params: r={r} n=2
        .param total={r*n}
        r1 a middle {total}
        xinner middle b one size={total+1}
        .ends
        .subckt one a b size=1
        r1 a rail {size} m=2
        vsense b gnd 0
        f1 a b vsense {r}
        .ends
        x1 in out pair n={r}
        x2 out 0 pair r=1"""
    netlist = parse_netlist(Outline(read(text)))
    found = {each.name: each for each in netlist.elements}
    values = {name: found[name].values["value"](netlist.scope({})) for name in found if name < "v"}
    assert values == {
        "r.x1.r1": 49,
        "r.x1.xinner.r1": 25,
        "f.x1.xinner.f1": 7,
        "r.x2.r1": 2,
        "r.x2.xinner.r1": 1.5,
        "f.x2.xinner.f1": 1,
    }
    assert found["r.x1.xinner.r1"].nodes == ("x1.middle", "rail")
    assert found["f.x2.xinner.f1"].reference == "v.x2.xinner.vsense"
    assert len(parse_netlist(Outline(read(tower(16, 1)))).elements) == 1


def test_includes_are_limited_in_depth_count_and_size(read, tmp_path):
    for level in range(20):
        (tmp_path / f"{level}.inc").write_text(f".include {level + 1}.inc\n" * 3)
    (tmp_path / "20.inc").write_text("* the end")
    (tmp_path / "huge.inc").write_text("*" * 20_000_001)
    for name, limit in (("0", "16 deep"), ("10", "1000 files"), ("huge", "20 MB")):
        with pytest.raises(UserError, match=limit):
            read(f".include {name}.inc")


def test_damaged_netlists_parse_or_are_refused(read):
    rng, original = random.Random(0), (LIBRARY / "opamp.cir").read_text().split("\n", 1)[1]
    parsed = 0
    for _ in range(400):
        text = list(original)
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice([*"{}()'=+*.\n 0e,µ", "", "\n.lib "])
        with suppress(UserError):
            parse_netlist(Outline(read("".join(text)))).scope({})
            parsed += 1
    assert 0 < parsed < 400
