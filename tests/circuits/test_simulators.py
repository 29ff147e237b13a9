"""The table simulator against ngspice, and ngspice's worker."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit import cache
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.session import LIBRARY_VARIABLE, Session
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.sets import frontier, split_targets
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.simulator import TableSimulator

GENERIC = (LIBRARY / "generic.lib").read_text().partition("* Corners")[0]
BOTH = pytest.mark.parametrize("simulator", [TableSimulator(), NgspiceSimulator()], ids=repr)
SIZES = np.arange(1.0, 5)[:, None]


def random_values(circuit, count):
    return circuit.grid.values(circuit.grid.random(np.random.default_rng(0), count))


def assert_agree(circuit, values, tolerance=2e-3):
    ours = TableSimulator().open_bench(circuit).simulate(values)
    with closing(NgspiceSimulator().open_bench(circuit)) as bench:
        theirs = bench.simulate(values)
    assert theirs.failed.mean() < 0.2
    np.testing.assert_allclose(ours.specs[:, [0, 1, 3]], theirs.specs[:, [0, 1, 3]], rtol=tolerance)
    np.testing.assert_allclose(ours.specs[:, 2], theirs.specs[:, 2], atol=0.1)
    np.testing.assert_allclose(ours.voltages, theirs.voltages, atol=1e-3)


def test_the_shipped_tables_agree_with_ngspice(opamp):
    assert_agree(opamp, random_values(opamp, 300))


def test_a_users_card_is_characterised_once(tmp_path, monkeypatch):
    card = tmp_path / "my models" / "slow card.lib"
    card.parent.mkdir()
    card.write_text(GENERIC.replace("vth0=0.40", "vth0=0.45"))
    circuit = load_circuit(LIBRARY / "opamp.yaml", card)
    assert_agree(circuit, random_values(circuit, 50))

    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    copy = tmp_path / "copy.lib"
    copy.write_text("* The same models\n" + card.read_text())
    bench = TableSimulator().open_bench(load_circuit(LIBRARY / "opamp.yaml", copy))
    assert not bench.simulate(circuit.grid.values(circuit.grid.start[None])).failed.any()


def test_body_effect_and_sized_junctions_agree_with_ngspice(make_circuit):
    # The cascode is written with drain and source exchanged, which SPICE allows.
    cascode = """
        vdd vdd 0 0.4
        vin in 0 dc 0.28 ac 1
        vcas cas 0 0.4
        .subckt fet d g s w=1u
        m1 d g s 0 nmos w={w} l=90n ad={w*0.4u} as={w*0.1u}
        .ends
        x1 mid in 0 fet w={k*0.5u}
        x2 mid cas out fet w={k*1u}
        r1 vdd out {300k/k}
        c1 out 0 2f"""
    assert_agree(make_circuit(cascode), SIZES, tolerance=5e-3)


def test_a_sized_length_agrees_with_ngspice_on_a_hot_leaky_and_resistive_gate(
    make_circuit, tmp_path
):
    (tmp_path / "leaky.lib").write_text(
        GENERIC.replace("=4.8", "=4.5 igcmod=1 igbmod=1 rgatemod=1 rshg=9k")
    )
    stage = """
        .temp 100
        vdd vdd 0 0.4
        vin drive 0 dc 0.27 ac 1
        rgate drive in 1meg
        m1 out in foot 0 nmos w=2u l={80n + k*10n}
        r0 foot 0 1k
        r1 vdd out 100k
        c1 out 0 0.1p"""
    assert_agree(circuit := make_circuit(stage, models="leaky.lib"), SIZES, tolerance=5e-3)
    assert Equations(circuit).transistors.volumes.tables["fine_bulk"].tolist() == [9]


def test_a_binned_model_is_interpolated_within_each_bin(make_circuit, tmp_path):
    model = GENERIC.split("\n\n")[0].split("\n", 1)[1].replace("nmos nmos", "nmos.{} nmos {}")
    bins = [model.format(1, "lmin=50n lmax=0.25u wmin=0.1u wmax=1m")]
    bins.append(model.format(2, "lmin=0.25u lmax=9u wmin=0.1u wmax=1m").replace("0.40", "0.35"))
    (tmp_path / "bins.lib").write_text("\n".join(bins))
    stage = "vdd vdd 0 0.4\nvin in 0 0.3 ac 1\nm1 out in 0 0 nmos w=1u l={k*0.1u}\nr1 vdd out 300k"
    circuit = make_circuit(stage + "\nc1 out 0 1p", models="bins.lib")
    # On the edge between them, the first bin in the file counts.
    assert_agree(circuit, np.array([[1.3], [2.4], [2.5], [2.6], [4]]), tolerance=1e-2)


@pytest.mark.parametrize("name", ["tia", "ota"])
def test_the_new_circuits_have_witnesses_on_ngspice(name):
    circuit = load_circuit(LIBRARY / f"{name}.yaml")
    targets, known = split_targets(circuit, "frontier", "train", 500), frontier(circuit, "frontier")
    witnesses = known.witnesses(targets)
    with closing(NgspiceSimulator().open_bench(circuit)) as bench:
        specs = bench.simulate(circuit.grid.values(known.designs[witnesses[:15]])).specs
    # Settling time jumps where an overshoot just touches the band, and a search goes to that edge.
    agreeing = np.isclose(known.specs[witnesses[:15]], specs, rtol=5e-3, atol=0).all(axis=1)
    assert agreeing.sum() >= (13 if name == "tia" else 15)
    assert shortfall(specs, targets[:15], circuit.signs)[agreeing].max() < 3e-3
    met = shortfall(known.specs[witnesses, None], targets, circuit.signs) == 0
    assert met.diagonal().all()
    assert met.mean(axis=1).max() < 0.2, "one design serves too many targets"


def test_every_linear_element_agrees_with_ngspice(make_circuit):
    chain = """
        vdd vdd 0 2
        rbias vdd a 10k
        vin a b dc 0.1 ac 1 180
        r0 b 0 1k
        i1 0 b dc 10u ac 0.1m 30
        e1 c 0 a 0 {3*k}
        g1 d 0 c 0 1m
        vsense d e 0
        r1 e 0 1k
        f1 0 f vsense 4
        l1 f g 1m
        r2 g 0 1k
        c2 f 0 0.1p
        vlast f h 0
        r3 h 0 2k
        h1 i 0 vlast 9k
        r4 i out {k*1k}
        c4 out 0 1n
        fload vdd 0 vdd 0.5"""
    # Closed as a follower this chain would oscillate, and so have no margin to compare.
    assert_agree(replace(make_circuit(chain), checks_stability=False), SIZES)


@BOTH
def test_one_pole_has_its_textbook_figures(make_circuit, simulator):
    circuit = make_circuit(
        "vdd vdd 0 1\nr0 vdd 0 1k\nvin in 0 ac 1\ng1 out 0 in 0 {k*1m}\nr1 out 0 10k\nc1 out 0 1p"
    )
    with closing(simulator.open_bench(circuit)) as bench:
        specs = bench.simulate(np.array([[3.0]])).specs[0]
    ratio = np.sqrt(30**2 - 1)
    expected = [30, ratio / (2 * np.pi * 1e-8), 180 - np.degrees(np.arctan(ratio)), 1e-3]
    np.testing.assert_allclose(specs, expected, rtol=1e-4)


def test_results_depend_on_neither_order_nor_history(opamp, table):
    values = random_values(opamp, 2000)
    together = table.simulate(values).specs
    np.testing.assert_array_equal(table.simulate(values[::-1]).specs[::-1], together)
    np.testing.assert_array_equal(table.simulate(values[7:8]).specs, together[7:8])


def test_the_whole_grid_has_an_operating_point(opamp, table):
    corners = np.array(list(itertools.product([0, 9, 98], repeat=7)))
    results = table.simulate(np.vstack([opamp.grid.values(corners), random_values(opamp, 50_000)]))
    assert np.isfinite(results.voltages).all()
    assert results.failed.any()
    assert (results.specs[results.failed, 0] < 1).all()


def test_a_floating_node_is_a_failed_simulation(make_circuit, caplog):
    circuit = make_circuit("vdd vdd 0 1 ac 1\nc1 vdd out {k*1p}\nc2 out 0 1p")
    assert TableSimulator().open_bench(circuit).simulate(SIZES).failed.all()
    assert "a DC path to ground" in caplog.text


@BOTH
def test_a_size_that_cannot_be_set_fails_and_is_not_the_last_design(make_circuit, simulator):
    lines = "vdd vdd 0 1\nvin in 0 ac 1\ne1 a 0 in 0 30\nr1 a out {sqrt(3.5-k)*1k}\nc1 out 0 1n"
    with closing(simulator.open_bench(make_circuit(lines))) as bench:
        assert bench.simulate(SIZES[[0, 3, 1]]).failed.tolist() == [False, True, False]


def test_ngspice_takes_what_the_table_refuses(make_circuit):
    circuit = make_circuit(
        "vdd vdd 0 1\nvin in 0 ac 1\nb1 a 0 v={k*10}*v(in)\nr1 a out 1k\nc1 out 0 1n"
    )
    with pytest.raises(UserError, match=r"line 5 .*simulator=ngspice"):
        TableSimulator().open_bench(circuit)
    with closing(NgspiceSimulator().open_bench(circuit)) as bench:
        np.testing.assert_allclose(bench.simulate(SIZES).specs[:, 0], [10, 20, 30, 40], rtol=1e-6)


@BOTH
@pytest.mark.parametrize(
    ("card", "said"),
    [
        (GENERIC.replace("toxe=1.8n", "toxe=-1n"), "Toxe"),
        (GENERIC.replace("vth0=-0.40", "vth0={lost}"), "lost"),
    ],
    ids=["value", "parameter"],
)
def test_a_broken_card_shows_ngspices_error(make_task, tmp_path, simulator, card, said):
    (tmp_path / "bad.lib").write_text(card)
    with pytest.raises(UserError, match=rf"(?s)bad\.lib\. It says:.*{said}.*Correct the card"):
        make_task(simulator, models=tmp_path / "bad.lib").make_env(1)


@pytest.mark.parametrize("builtin", ["opamp", "tia", "ota"])
def test_the_library_needs_no_ngspice(make_task, monkeypatch, tmp_path, builtin):
    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path))
    assert make_task(builtin=builtin).make_env(2).reset(seed=0)[0].shape[0] == 2
    assert not list(tmp_path.iterdir()), "the shipped files are stale"
    with pytest.raises(UserError, match="apt install libngspice0"):
        make_task(NgspiceSimulator()).make_env(1)


def test_no_commands_are_run_but_ours(tmp_path, monkeypatch):
    command = f"echo ran > {tmp_path / 'ran'}"
    (tmp_path / ".spiceinit").write_text(f"* settings\n{command}\n")
    (tmp_path / "card.lib").write_text(f"{GENERIC}\n.control\n{command}\n.endc\n*#{command}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    circuit = load_circuit(LIBRARY / "opamp.yaml", tmp_path / "card.lib")
    NgspiceSimulator().open_bench(circuit).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".spiceinit", "card.lib"]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["crash", "hang"])
def test_a_lost_worker_costs_one_simulation(opamp, ngspice, fault, caplog):
    ngspice.timeout_seconds = 1
    os.kill(ngspice.session.worker.process.pid, fault)
    start = opamp.grid.values(np.tile(opamp.grid.start, (2, 1)))
    assert ngspice.simulate(start).failed.tolist() == [True, False]
    assert ("reached the time-out of 1 s" in caplog.text) == (fault == signal.SIGSTOP)


def test_when_ngspice_exits_its_last_words_are_kept(caplog):
    with closing(Session()) as session:
        reply = session.request([("run", "nonsense"), ("run", "quit"), ("read", "v(a)")], 60)
        assert not session.worker.alive and not reply.complete
    assert "nonsense: no such command" in reply.messages[0] and "crashed" not in caplog.text


def test_workers_are_recycled_without_changing_results(opamp, ngspice):
    values, first = random_values(opamp, 4), ngspice.session.worker.process
    before = ngspice.simulate(values).specs
    ngspice.recycle_after = 2
    np.testing.assert_allclose(ngspice.simulate(values).specs, before, rtol=1e-6)
    assert first.poll() is not None


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    script = """
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.ngspice.session import Session
session = Session()
deck = ["slow", "v1 a 0 sin(0 1 1k)", "r1 a 0 1", ".end"]
session.request([("load", deck)], 10)
print(session.worker.process.pid, flush=True)
session.request([("run", "tran 1u 1"), ("run", "destroy all")] * 100, 100)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        psutil.wait_procs([worker], timeout=0.2)
        parent.kill()
    _, alive = psutil.wait_procs([worker], timeout=3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert not list(tmp_path.iterdir())


def test_the_cache_survives_damage_and_a_bad_folder(tmp_path, monkeypatch):
    counter = itertools.count()

    def read():
        return cache.cached("test", "recipe", lambda: {"n": np.array(next(counter))})["n"]

    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path))
    assert [read(), read()] == [0, 0]
    (stored,) = cache.cache_dir().glob("*.npz")
    stored.write_bytes(stored.read_bytes()[:50])
    assert [read(), read()] == [1, 1]
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(stored))
    assert read() == 2
