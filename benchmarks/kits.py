"""Circuits on sky130 and gf180: python -m benchmarks.kits [--analoggym FOLDER]

It fetches the kits' models. The parts on AnalogGym are skipped without a copy of its circuits.
"""

import json
import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from subprocess import SubprocessError

import numpy as np

from benchmarks import analoggym
from benchmarks.circuits import on_ngspice
from benchmarks.measure import (
    ANALOGGYM,
    QUICK,
    SEEDS,
    interval,
    listed,
    orchestrator,
    run_parts,
    scratch,
    seeds_side_by_side,
    sized,
    table,
)
from orchestrator.support.machine import cache_root, cores
from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.search import scatter
from orchestrator_circuits.spice import kits
from orchestrator_circuits.table.simulator import TableSimulator

EXAMPLES = Path(__file__).parents[1] / "examples"
TARGETS = np.array([1e6, 1e6, 60, 2e-3])
NO_DATA = "Not measured: it needs `--analoggym FOLDER`, and is too long for a quick run."


def training() -> None:
    """Training on a kit's tables, scored on ngspice.

    `python -m orchestrator env=circuit env.file=examples/KIT/opamp.yaml algo=ppo`: a Miller op-amp
    of nine sizes, with the kit's own capacitor and resistor, whose power may be 1.25 times the
    least found. The time is that of the whole command for seed 0 with an empty cache: the tables,
    the search for the targets, the survey, training and the test. Each seed's policy then plays 300
    test cases on ngspice. The intervals are over three seeds.
    """

    def rows() -> Iterator[list[str]]:
        for kit, corners in sized((("sky130", "tt"), ("gf180", "tt, ss, ff")), ()):
            with scratch() as folder:
                words = "env=circuit", f"env.file={EXAMPLES / kit}/opamp.yaml", "algo=ppo"
                cache = {"ORCHESTRATOR_CACHE": str(folder / "cache")}
                cost = orchestrator(*words, f"output_dir={folder}", **cache)
                # The later seeds and the scoring use the usual cache, which gains these tables.
                shutil.copytree(folder / "cache", cache_root(), dirs_exist_ok=True)
                runs = seeds_side_by_side(folder, *words, "train.test=false", seeds=SEEDS[1:])
                scores = [on_ngspice(run, 300) for run in runs]
            yield [
                *(kit, corners, f"{cost.seconds / 60:.1f}", f"{cost.peak_bytes / 1e9:.1f}"),
                listed(100 * each.policy.means["success"] for each in scores),
                interval((each.policy.means["simulations"] for each in scores), ".2f"),
                f"{100 * scores[0].baselines['best_fixed_design'].means['success']:.1f}",
            ]

    header = "kit", "corners", "minutes", "GB", "success on ngspice, % by seed"
    table([*header, "simulations a case", "best fixed design, %"], rows())


def accuracy() -> None:
    """A kit's tables against ngspice.

    500 designs are drawn evenly in the logarithms of the sizes, at the first corner. The errors are
    the 99th percentiles over those that both simulators measure; most of the others are unstable
    or never reach a gain of 1. The times are for one core, and both include the search for the
    poles. ngspice is its library, with only the devices that the circuit uses loaded.
    """

    def row(name: str, circuit: Circuit) -> list[str]:
        circuit, grid = circuit.at(0), circuit.grid
        values = grid.values(scatter(grid, np.random.default_rng(2024), sized(500, 10)))
        TableSimulator().open_bench(circuit)  # makes the tables, on every core
        seconds, results = [], []
        for simulator in TableSimulator(), NgspiceSimulator():
            with one_thread(), closing(simulator.open_bench(circuit)) as bench:
                bench.simulate(values[:2])
                began = time.perf_counter()
                results.append(bench.simulate(values))
                seconds.append((time.perf_counter() - began) / len(values))
        ours, theirs = results
        both = ~ours.failed & ~theirs.failed
        errors = 100 * np.abs(ours.specs / theirs.specs - 1)
        errors[:, 2] = np.abs(ours.specs - theirs.specs)[:, 2]
        return [
            *(name, f"{both.sum()}", f"{(ours.failed != theirs.failed).sum()}"),
            *(f"{error:.2f}" for error in np.percentile(errors[both], 99, axis=0)),
            *(
                f"{seconds[0] * 1e6:.0f}",
                f"{seconds[1] * 1e3:.1f}",
                f"{seconds[1] / seconds[0]:.0f}",
            ),
        ]

    def rows() -> Iterator[list[str]]:
        yield row("gf180 op-amp", load_circuit(EXAMPLES / "gf180/opamp.yaml"))
        if QUICK:
            return
        yield row("sky130 op-amp", load_circuit(EXAMPLES / "sky130/opamp.yaml"))
        with scratch() as folder:
            for name in ("opamp.yaml", "opamp.cir"):
                text = (EXAMPLES / "sky130" / name).read_text()
                (folder / name).write_text(text.replace("/combined/", "/ngspice/"))
            yield row("sky130 op-amp, binned models", load_circuit(folder / "opamp.yaml"))
            if ANALOGGYM:
                path = analoggym.write_circuit(ANALOGGYM, "Fan_SMC_Pin_3", folder)
                yield row("AnalogGym's Fan_SMC", load_circuit(path))

    header = "circuit", "both measure", "only one does", "gain, %", "ugbw, %", "phm, deg"
    table([*header, "power, %", "tables, µs", "ngspice, ms", "ratio"], rows())


def amplifiers() -> None:
    """AnalogGym's amplifiers, sized with no training.

    Twelve three-stage amplifiers on sky130 (Li et al., ICCAD 2024), at 1.8 V, a common mode of
    0.45 V and 500 pF, must reach 120 dB, 1 MHz, 60° and 2 mW. L is 0.5 to 5 µm, W 0.5 to 10 µm, m
    1 to 50 (500 in the output stage), capacitors 0.1 to 30 pF, resistors 1 kΩ to 1 MΩ and the bias
    0.2 to 30 µA. The times are those of the whole `size` command with its tables cached.

    The design of least current is then run by plain `ngspice -b` on a separate bench, with
    AnalogGym's own netlist. It holds if it meets the four specs there, and if its follower moves
    by under 0.1 mV from 80 to 100 µs after a step of 10 mV.

    The baseline is Hansen's CMA-ES on ngspice's library, with a worker on each core, for ten times
    as long as `least=current` took. It starts from AnalogGym's sizes and lowers the logarithm of
    the power plus four times the shortfall, and its designs need only have stable poles. The
    search of `size` was developed on Leung_NMCF, Qu2017_AZC and Song_DACFC. It steps the follower
    because, without that, its designs for Leung_NMCNR and Qu2017_AZC fail this check. The check has
    ngspice's default tolerances and steps of 20 ns, at which a frugal design for Qu2017_AZC can
    jitter by millivolts though it settles with steps of 2 ns, Gear's method or `reltol=1e-6`.
    """
    if not ANALOGGYM or QUICK:
        print(NO_DATA)
        return
    data = ANALOGGYM

    def sizing(path: Path, *words: str) -> tuple[float, dict]:
        began, out = time.perf_counter(), path.with_name("sized.cir")
        with suppress(SubprocessError):  # A miss is a result too.
            orchestrator("size", "env=circuit", f"env.file={path}", f"out={out}", *words)
        seconds, summary = time.perf_counter() - began, out.with_suffix(".json")
        content = json.loads(summary.read_text())
        summary.unlink()
        return seconds, content

    def rows(folder: Path) -> Iterator[list[str]]:
        for index, name in enumerate(sorted(each.name for each in data.glob("amplifiers/*"))):
            circuit = load_circuit(path := analoggym.write_circuit(data, name, folder))
            TableSimulator().open_bench(circuit)
            (quick, met), (slow, least) = sizing(path), sizing(path, "least=current")
            alone = analoggym.check_alone(data, name, least["parameters"], folder / "alone.cir")
            specs = np.array([alone.get(key, np.nan) for key in circuit.specs])
            specs[0] = 10 ** (specs[0] / 20)
            holds = not shortfall(specs, TARGETS, circuit.signs) and alone.get("ringing", 1) < 1e-4
            yield [
                *(name.removesuffix("_Pin_3"), f"{len(circuit.grid.names)}"),
                f"{quick:.0f}" + ", not verified" * (not met["verified"]),
                f"{slow:.0f}" + ", not verified" * (not least["verified"]),
                *(f"{least['specs']['power'] * 1e6:.1f}", "yes" if holds else f"no: {alone}"),
                _cma_on_ngspice(circuit, 10 * slow) if index < 3 else "",
            ]

    header = "amplifier", "sizes", "s to meet", "s with `least=current`", "power, µW"
    with scratch() as folder:
        table([*header, "holds on plain ngspice", "CMA-ES on ngspice, µW"], rows(folder))


def _cma_on_ngspice(circuit: Circuit, seconds: float) -> str:
    import cma

    grid, deadline, least, count = circuit.grid, time.monotonic() + seconds, math.inf, 0
    span = grid.log_high - grid.log_low
    start = ((grid.logs(grid.start) - grid.log_low) / span).clip(0.01, 0.99)
    search = cma.CMAEvolutionStrategy(start, 0.25, {"bounds": [0, 1], "seed": 1, "verbose": -9})
    benches = [NgspiceSimulator().open_bench(circuit) for _ in range(cores())]
    with ThreadPoolExecutor(len(benches)) as pool:
        while time.monotonic() < deadline:
            values = grid.values(
                grid.nearest(grid.log_low + np.array(points := search.ask()) * span)
            )
            shares = np.array_split(values, len(benches))
            specs = np.vstack(
                list(pool.map(lambda x, some: x.simulate(some).specs, benches, shares))
            )
            misses, power = (
                shortfall(specs, TARGETS, circuit.signs),
                np.nan_to_num(specs[:, 3], nan=1),
            )
            search.tell(points, (4 * misses + np.log(power.clip(1e-6))).tolist())
            least, count = power.min(initial=least, where=misses == 0), count + len(values)
    for bench in benches:
        bench.close()
    return f"{f'{least * 1e6:.1f}' if least < math.inf else 'none met'} in {count:,} designs"


def testbenches() -> None:
    """AnalogGym's testbenches beside plain ngspice.

    Each runs with only its paths changed, on sky130's binned models: once by `ngspice -b`, and once
    by `simulate` with a spec for each of its results. A result that ngspice 39 cannot give, such as
    a maximum over a sweep of the temperature or of a current, must be missing from both.
    """
    if not ANALOGGYM or QUICK:
        print(NO_DATA)
        return
    data = ANALOGGYM

    def rows(folder: Path) -> Iterator[list[str]]:
        for source in sorted(data.glob("*/TB_*.cir")):
            deck, path = analoggym.write_testbench(data, source, folder), folder / "bench.yaml"
            head = f"netlist: {deck.name}\nparameters: {{current_0_bias: [0.2u, 30u]}}\nspecs:\n"
            names = re.findall(r"^(?:let|\.?meas\w* \w+) (\w+)", deck.read_text().lower(), re.M)
            specs = (f"  {n}: {{measure: meas, at_least: 1}}\n" for n in dict.fromkeys(names))
            # A circuit's file may have 30 specs.
            ours, specs = {}, list(specs)
            for first in range(0, len(specs), 30):
                path.write_text(head + "".join(specs[first : first + 30]))
                words = "env=circuit", f"env.file={path}", f"out={folder}/ours.json"
                orchestrator("simulate", *words)
                ours |= json.loads((folder / "ours.json").read_text())["specs"]
            theirs = analoggym.plain_ngspice(deck)
            both = [name for name in ours if ours[name] is not None and name in theirs]
            alone = [name for name in ours if (ours[name] is None) == (name in theirs)]
            worst = max(abs(ours[name] / theirs[name] - 1) for name in both)
            yield [
                *(source.stem, f"{len(both)}", f"{len(ours) - len(both) - len(alone)}"),
                *(", ".join(alone) or "none", f"{worst:.1e}"),
            ]

    header = "testbench", "results from both", "from neither", "from only one"
    with scratch() as folder:
        table([*header, "largest relative difference"], rows(folder))


@contextmanager
def one_thread() -> Iterator[None]:
    before, os.environ["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", ""), "1"
    try:
        yield
    finally:
        os.environ["OMP_NUM_THREADS"] = before


if __name__ == "__main__":
    for kit in kits.KITS:
        kits.fetch(kit)
    run_parts(training, accuracy, amplifiers, testbenches)
