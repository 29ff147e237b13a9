"""The table simulator against ngspice, and ngspice's worker."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from orchestrator import UserError
from orchestrator_circuits import cache
from orchestrator_circuits.circuit import LIBRARY, load_circuit
from orchestrator_circuits.ngspice.session import LIBRARY_VARIABLE
from orchestrator_circuits.simulator import NgspiceSimulator, TableSimulator

GENERIC = (LIBRARY / "generic.lib").read_text()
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


def test_body_effect_agrees_with_ngspice(make_circuit):
    # The cascode is written with drain and source exchanged, which SPICE allows.
    cascode = """
        vdd vdd 0 0.4
        vin in 0 dc 0.28 ac 1
        vcas cas 0 0.4
        m1 mid in 0 0 nmos w=0.5u l=90n m={k}
        m2 mid cas out 0 nmos w=0.5u l=90n m={2*k}
        r1 vdd out {300k/k}
        c1 out 0 20f"""
    assert_agree(make_circuit(cascode), SIZES, tolerance=5e-3)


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
    assert_agree(make_circuit(chain), SIZES)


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


def test_a_floating_node_is_a_failed_simulation(make_circuit):
    circuit = make_circuit("vdd vdd 0 1 ac 1\nc1 vdd out {k*1p}\nc2 out 0 1p")
    assert TableSimulator().open_bench(circuit).simulate(SIZES).failed.all()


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
        ("* empty", "model"),
    ],
    ids=["value", "parameter", "empty"],
)
def test_a_broken_card_shows_ngspices_error(make_task, tmp_path, simulator, card, said):
    (tmp_path / "bad.lib").write_text(card)
    with pytest.raises(UserError, match=rf"(?s)bad\.lib\. It says:.*{said}.*Correct the card"):
        make_task(simulator, models=tmp_path / "bad.lib").make_env(1)


def test_only_the_default_needs_no_ngspice(make_task, monkeypatch, tmp_path):
    monkeypatch.setenv(LIBRARY_VARIABLE, str(tmp_path / "absent.so"))
    monkeypatch.setenv("ORCHESTRATOR_CACHE", str(tmp_path))
    assert make_task().make_env(2).reset(seed=0)[0].shape[0] == 2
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
def test_a_lost_worker_costs_one_simulation(opamp, ngspice, fault):
    ngspice.timeout_seconds = 1
    os.kill(ngspice.session.process.pid, fault)
    start = opamp.grid.values(np.tile(opamp.grid.start, (2, 1)))
    assert ngspice.simulate(start).failed.tolist() == [True, False]


def test_workers_are_recycled_without_changing_results(opamp, ngspice):
    values, first = random_values(opamp, 4), ngspice.session.process
    before = ngspice.simulate(values).specs
    ngspice.recycle_after = 2
    np.testing.assert_allclose(ngspice.simulate(values).specs, before, rtol=1e-6)
    assert first.poll() is not None


def test_a_busy_worker_dies_with_its_parent(tmp_path):
    script = """
from orchestrator_circuits.ngspice.session import Session
session = Session()
deck = ["slow", "v1 a 0 sin(0 1 1k)", "r1 a 0 1", ".end"]
session.request([("load", deck)], 10)
print(session.process.pid, flush=True)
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
