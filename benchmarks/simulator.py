"""The table simulator against ngspice: python -m benchmarks.simulator"""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.measure import PTM, SEEDS, interval, run_parts, scratch, sized, table
from orchestrator_circuits.circuit.circuit import LIBRARY, Circuit, Floats
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.circuit.simulator import Bench
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.specs.search import find_frontier, scatter, search_budget
from orchestrator_circuits.specs.sets import Frontier, frontier, split_targets
from orchestrator_circuits.table.simulator import TableSimulator

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_circuit" / "my_amp.yaml"


def designs(circuit: Circuit, seed: int, count: int) -> Floats:
    return circuit.grid.values(scatter(circuit.grid, np.random.default_rng(seed), count))


def microseconds(bench: Bench, values: Floats) -> float:
    bench.simulate(values[:1])
    began = time.process_time()
    bench.simulate(values)
    return (time.process_time() - began) / len(values) * 1e6


def compared(circuit: Circuit, count: int) -> list[str]:
    """The cells of a row of `accuracy`, after its name."""
    values = np.concatenate([designs(circuit, seed, count) for seed in SEEDS])
    tables = TableSimulator().open_bench(circuit)
    with closing(NgspiceSimulator().open_bench(circuit)) as ngspice:
        began = time.perf_counter()
        truth = ngspice.simulate(values)
        slow = (time.perf_counter() - began) / len(values) * 1e6
    fast = [microseconds(tables, designs(circuit, seed, 10 * count)) for seed in SEEDS]
    ours = tables.simulate(values)
    both = ~(ours.failed | truth.failed)
    scale = np.abs(truth.specs[both])
    for column, spec in enumerate(circuit.description.specs.values()):
        if spec.measure == "phase_margin":
            scale[:, column] = 60
    errors = np.percentile(100 * np.abs(ours.specs - truth.specs)[both] / scale, 99, axis=0)
    names = (spec.quantity for spec in circuit.description.specs.values())
    return [
        f"{both.sum():,} of {len(values):,}",
        ", ".join(f"{name} {x:.3f}" for name, x in dict(zip(names, errors, strict=True)).items()),
        f"{(ours.failed != truth.failed).sum()}",
        interval(fast),
        f"{slow:,.0f}",
    ]


COMPARED = [
    *("circuit", "designs measured", "99th-percentile error, %", "failed by one only"),
    *("table, µs", "ngspice, µs"),
]


def accuracy() -> None:
    """Table simulator against ngspice.

    Designs are drawn evenly in the logarithm of each parameter, with seeds 0, 1 and 2. Errors are
    over those that both simulators measure: many random designs have no unity-gain crossing. A
    phase margin's error is taken against 60°, as the margin itself passes through zero. Times are
    for one design at all its corners; ngspice's include the pipe to its worker.
    """

    def rows() -> Iterator[list[str]]:
        opamp = LIBRARY / "opamp.yaml"
        yield ["`opamp`", *compared(load_circuit(opamp), sized(1000, 30))]
        on_ptm = compared(load_circuit(opamp, PTM), sized(500, 30)) if PTM else ["skipped"] * 5
        yield ["`opamp`, PTM card", *on_ptm]
        yield ["`tia`", *compared(load_circuit(LIBRARY / "tia.yaml"), sized(250, 10))]
        yield ["`ota`", *compared(load_circuit(LIBRARY / "ota.yaml"), sized(600, 30))]
        if sized(True, False):
            corners = load_circuit(opamp, corners=LIBRARY / "pvt.yaml")
            yield ["`opamp_pvt`", *compared(corners, 200)]
            yield ["the example (W and L sized)", *compared(load_circuit(EXAMPLE), 400)]

    table(COMPARED, rows())


def _chain(folder: Path, stages: int) -> Circuit:
    """Followers, each a five-transistor OTA in unity feedback, behind a gain of 10."""
    lines = [
        "Followers",
        ".param w_in=10u w_load=10u w_tail=4u",
        ".subckt follower in out vdd",
        "m1 mirror in tail 0 nmos w={w_in} l=180n",
        "m2 out out tail 0 nmos w={w_in} l=180n",
        "m3 mirror mirror vdd vdd pmos w={w_load} l=180n",
        "m4 out mirror vdd vdd pmos w={w_load} l=180n",
        "m5 tail bias 0 0 nmos w={w_tail} l=180n",
        "c1 out 0 1p",
        ".ends",
        ".global bias",
        *("vdd vdd 0 1.2", "vbias bias 0 0.42", "vin in 0 dc 0.7 ac 1"),
        *("vmid mid 0 0.7", "egain n0 mid in mid 10"),
        *(f"x{stage} n{stage} n{stage + 1} vdd follower" for stage in range(stages)),
    ]
    (folder / "chain.cir").write_text("\n".join(lines))
    (folder / "chain.yaml").write_text(
        f"netlist: chain.cir\noutput: n{stages}\n"
        "parameters: {w_in: [2u, 20u], w_load: [2u, 20u], w_tail: [1u, 10u]}\n"
        "specs: {gain: {at_least: 2}, bandwidth: {at_least: 1MHz}, ibias: {at_most: 1mA}}\n"
    )
    return load_circuit(folder / "chain.yaml")


def size() -> None:
    """Cost of a large netlist.

    A chain of five-transistor followers with body effect and sized widths; gain, bandwidth and
    current are measured. Each transistor's table is read once in a Newton step and the matrix is
    dense, so the cost has a part that grows with the size and one that grows as its square.
    """
    count, rows = sized(4000, 100), []
    with scratch() as folder:
        for stages in sized((1, 2, 5, 10, 20), (1, 10)):
            circuit = _chain(folder, stages)
            bench = TableSimulator().open_bench(circuit)
            times = [microseconds(bench, designs(circuit, seed, count)) for seed in SEEDS]
            values = designs(circuit, 0, sized(200, 5))
            with closing(NgspiceSimulator().open_bench(circuit)) as ngspice:
                began = time.perf_counter()
                truth = ngspice.simulate(values).specs
                slow = (time.perf_counter() - began) / len(values) * 1e6
            error = np.percentile(
                100 * np.abs(bench.simulate(values).specs / truth - 1), 99, axis=0
            )
            each = float(np.mean(times)) / (5 * stages)
            cells = interval(times), f"{each:.2f}", f"{slow:,.0f}", f"{error.max():.3f}"
            rows.append([5 * stages, *cells])
    header = (
        "transistors",
        "table, µs",
        "µs a transistor",
        "ngspice, µs",
        "99th-percentile error, %",
    )
    table(header, rows)


def characterisation() -> None:
    """First use of a model card.

    The time to open a circuit with an empty cache, once the solver is compiled: ngspice tabulates
    each model at each size that the interpolation needs. The card is the generic one with another
    threshold, so that no shipped table serves. Each is timed three times.
    """

    def characterise(path: Path) -> tuple[float, int, float]:
        with scratch() as folder, mock.patch.dict(os.environ, ORCHESTRATOR_CACHE=str(folder)):
            card = folder / "card.lib"
            card.write_text((LIBRARY / "generic.lib").read_text().replace("0.40", "0.41"))
            began = time.perf_counter()
            TableSimulator().open_bench(load_circuit(path, card))
            seconds, tables = time.perf_counter() - began, list(folder.rglob("*.npz"))
            sizes = 0
            for each in tables:
                with np.load(each) as arrays:
                    sizes += arrays["thresholds"].shape[1] if "thresholds" in arrays else 1
            return seconds, sizes, sum(each.stat().st_size for each in tables) / 1e6

    def rows() -> Iterator[list[str]]:
        files = {"`opamp`": LIBRARY / "opamp.yaml", "`tia`": LIBRARY / "tia.yaml"}
        files |= {"the example (W and L sized)": EXAMPLE}
        for name, path in list(files.items())[: sized(3, 1)]:
            TableSimulator().open_bench(load_circuit(path))
            seconds, sizes, megabytes = zip(*(characterise(path) for _ in SEEDS), strict=True)
            yield [name, f"{sizes[0]}", interval(seconds), f"{megabytes[0]:.1f}"]

    table(["circuit", "sizes tabulated", "s", "cache, MB"], rows())


def convergence() -> None:
    """How far the `frontier` searches have converged.

    One longer search, with seed 1 in place of 0, looks for designs that need less current, for
    1,000 training cases. The less it finds, the harder the set is. The searches over corners, on
    other cards and for the example are not checked, so their currents may be further from the
    least.
    """

    def row(name: str, factor: int) -> list[str]:
        circuit = load_circuit(LIBRARY / f"{name}.yaml")
        targets = split_targets(circuit, "frontier", "train", 1000)
        bench = TableSimulator().open_bench(circuit)
        budget = sized(factor * search_budget(circuit), 20_000)
        longer = Frontier(circuit, "frontier", find_frontier(circuit, bench, "frontier", budget, 1))
        currents = []
        for found in filter(None, [frontier(circuit, "frontier"), longer]):
            witnesses = found.witnesses(targets)
            currents.append(np.where(witnesses < 0, np.inf, found.specs[witnesses, found.cost]))
        used, least = currents[0], np.minimum(*currents)
        fall = 100 * (1 - np.median(least) / np.median(used))
        falls = np.percentile(100 * (1 - least / used), [50, 90, 99])
        cases = " / ".join(f"{each:.2f}" for each in falls)
        return [f"`{name}`", f"{factor}", f"{fall:.2f}", cases]

    header = "circuit", "times the budget", "fall of the median current, %"
    rows = (row(name, factor) for name, factor in (("opamp", 10), ("tia", 3), ("ota", 2)))
    table([*header, "fall of a case's (median / 90th / 99th percentile), %"], rows)


if __name__ == "__main__":
    run_parts(accuracy, size, characterisation, convergence)
