"""Expressions, decks and netlists."""

import random
from contextlib import suppress

import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit import LIBRARY
from orchestrator_circuits.spice.deck import read_deck
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.netlist import parse_netlist


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "deck.cir").write_text(text)
        return read_deck(tmp_path / "deck.cir", titled=False)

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
        (".param a={b} b={a}", "circular"),
        ("r1 a 0 1\nR1 a 0 2", "defined twice"),
    ],
)
def test_a_bad_netlist_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        parse_netlist(read(text))


def test_parameters_resolve_in_any_order_and_follow_a_design(read):
    netlist = parse_netlist(read(".param c = 2 * b, b={a+1}\n.param a=1 d=5"))
    assert netlist.scope({"a": 3}) == {"a": 3, "b": 4, "c": 8, "d": 5}
    assert netlist.following(["a"]) == {"a", "b", "c"}


def test_damaged_netlists_parse_or_are_refused(read):
    rng, original = random.Random(0), (LIBRARY / "opamp.cir").read_text().split("\n", 1)[1]
    parsed = 0
    for _ in range(400):
        text = list(original)
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice([*"{}()'=+*.\n 0e,µ", "", "\n.lib "])
        with suppress(UserError):
            parse_netlist(read("".join(text))).scope({})
            parsed += 1
    assert 0 < parsed < 400
