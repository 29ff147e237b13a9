"""Seeded random netlists: the tables, our ngspice bench and plain ngspice agree, or we refuse."""

import random

import numpy as np
import pytest
from plain_ngspice import plain
from three_ways import measured

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.spice.deck import Reader
from orchestrator_circuits.spice.dialects import respelled
from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.statements import Statement

MODELS = [each.text for each in Reader().read(LIBRARY / "generic.lib", titled=False)]
NAMES = ["a", "b", "c"]
NUMBERS = ["2", "3", "0.5", "1.5", ".25", "2e0", "2000m", "0.003k", "3e6u", "4.", "1meg/1e6"]
FILE = """parameters: {a: {low: 1, high: 4, step: 0.5}}
specs: {vout: {at_least: 1}, gain: {at_least: 1}}"""
SCRIPT = """.options reltol=1e-6 vntol=1e-8
.control
op
let volts = v(out)
print volts
ac lin 1 10meg 10meg
let gain = vm(out)
print gain
.endc"""


def formula(rng, names, depth=3, is_odd=False):
    """If it `is_odd`, it may have signs that plain ngspice loses."""
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(NUMBERS + 3 * names)
    left, right, other = (formula(rng, names, depth - 1, is_odd) for _ in range(3))
    sign, small = rng.choice(["", "", "-"]), rng.choice(["2", "3", "-1", "0.5"])
    return rng.choice(
        [
            f"{left}{rng.choice('+-*/')}{sign if is_odd else ''}({right})",
            f"{left}{rng.choice('+-*/')}{sign if is_odd else ''}{right}",
            f"({sign}{left}){rng.choice(['^', '**'])}{small}",
            f"{left}*{sign}{rng.choice(NUMBERS[:4])}^2^{small}",
            f"{rng.choice(['min', 'max'])}({sign}{left},{right})",
            f"{rng.choice(['abs', 'int', 'nint', 'floor', 'ceil'])}({sign}{left}+0.0123)",
            f"({left}+0.0123{rng.choice(['<', '>', '<=', '>=', '!=', '=='])}{right})",
            f"({left}>1.1{rng.choice(['&&', '||'])}{right}<2.1)",
            f"({left}>1.1?{right}:{other})",
        ]
    )


def bounded(rng, names):
    """From 1 to 5, so that the circuit stays a tame one."""
    text = f"1+4/(1+abs({formula(rng, names, 2)}))"
    return rng.choice([f"{{{text}}}", f"'{text}'"])


def elements(rng, nodes, subcircuits):
    """Each node has a resistor to the ground, and a few other things."""
    lines = [f"rg{node} {node} {rng.choice(['0', 'gnd'])} 10k" for node in nodes]
    for number in range(rng.randint(2, 4)):
        one, two = rng.sample([*nodes, "rail"], 2)
        value = bounded(rng, NAMES)[1:-1]
        choices = [
            f"r{number} {one} {two} {{1k*({value})}} {rng.choice(['', 'm=2'])}",
            f"r{number} {one} {two}\n* a note\n+ {rng.choice(['2.2k', '4700ohm', '1e3'])} ; so",
            f"c{number} {one} {two} {{10p*({value})}}",
            f"g{number} {one} 0 {two} 0 {{10u*({value})}}",
            f"i{number} 0 {one} dc {{10u*({value})}}",
            f"m{number} {one} {two} 0 0 nmos w=0.5u l=90n m={{{value}}}",
            f".if ({rng.choice('bc')} > 2.1)\nr{number} {one} {two} 1k\n.else\n"
            f"c{number} {one} {two} 9p\n.endif",
        ]
        for name in subcircuits:
            given = " ".join(f"{x}={bounded(rng, [*NAMES, 'd'])}" for x in rng.sample(NAMES, 2))
            choices += 3 * [f"x{number} {one} {two} {name} {given}"]
        lines.append(rng.choice(choices))
    return lines


def netlist(rng):
    lines = [*MODELS, ".global rail", "vrail rail 0 0.7"]
    lines += [".param a=2 d=1.5", f".param b={bounded(rng, ['d'])} c={bounded(rng, ['d'])}"]
    for level, ports in enumerate([["p", rng.choice(["q", "rail"])], ["p", "q"]]):
        lines.append(
            f".subckt s{level} {' '.join(ports)} {rng.choice(['', 'params:'])} a=1 b=2 c=3"
        )
        lines += rng.choice([[], [f".param d={bounded(rng, [])}"]])
        nodes = [node for node in (*ports, "inner") if node != "rail"]
        lines += [*elements(rng, nodes, ["s0"][:level]), ".ends"]
    lines += ["vin in 0 dc 0.6 ac 1", "rin in out {1k*a}", "rn out n 3k"]
    return "\n".join(lines + elements(rng, ["out", "n"], ["s0", "s1"]))


def test_random_expressions_have_ngspices_values():
    rng, values = random.Random(0), {"a": -2.0, "b": 3.0, "c": 0.5}
    texts = [rng.choice(["", "-"]) + formula(rng, NAMES, is_odd=True) for _ in range(600)]
    ours = {text: value for text in texts if abs(value := evaluate(text, values)) < 1e12}
    assert len(ours) > 400
    lines = [Statement(f"v{n} n{n} 0 {{{text}}}", "", 0) for n, text in enumerate(ours)]
    sources = "".join(f"{each.text}\n" for each in respelled(lines))
    said = plain(f"title\n.param a=-2 b=3 c=0.5\n{sources}.control\nop\nprint all\n.endc\n")
    for number, (text, value) in enumerate(ours.items()):
        assert value == pytest.approx(said[f"n{number}"], rel=1e-5, abs=1e-9), text


def test_random_netlists_agree_or_are_refused(own_circuit):
    agreed = 0
    for seed in range(20):
        rng = random.Random(seed)
        text, size = netlist(rng), rng.choice([1, 2.5, 4])
        try:
            circuit = load_circuit(own_circuit(text, f"{FILE}\ngain_at: 10MHz"))
            ours = [measured(way, circuit, [[size]])[0] for way in ("table", "ngspice")]
        except UserError:
            continue
        said = plain(f"title\n{text.replace('.param a=2', f'.param a={size}')}\n{SCRIPT}\n")
        right = [said["volts"], said["gain"]]
        for specs, tolerance in zip(ours, (1e-2, 1e-4), strict=True):
            if not np.isnan(specs).all():
                np.testing.assert_allclose(specs, right, tolerance, err_msg=f"{seed}:\n{text}")
        agreed += np.isfinite(ours).all()
    assert agreed >= 16
