"""Runs the searches of `size` on the quickest simulator that takes the circuit."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property

import numpy as np

from orchestrator.toolkit.support import threads
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.simulator import (
    Bench,
    CircuitSimulator,
    CornerBench,
    Results,
    is_fast,
    name_of,
)
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.size.benches import SCREENED, Counted, Screened
from orchestrator_circuits.size.refine import Cost, Found, refine
from orchestrator_circuits.size.sizing import Sizing, simulations
from orchestrator_circuits.size.slopes import Slopes
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.spice.netlist import parse_netlist
from orchestrator_circuits.variation.benches import YieldBench

_TABLE_BUDGET, _SLOW_BUDGET = 200_000, 2000
_TRANSISTOR_BUDGET = 1_800_000
"""Simulations times transistors, so that a large circuit takes no longer than a small one."""
_TESTBENCH_BUDGET = 500
_FEW_CORNERS = 10
"""Up to this many corners are all searched. With more, one is added once ngspice misses there."""
_log = logging.getLogger(__name__)


class Searcher:
    """Each search moves the design of its `sizing`. A fast simulator skips the testbenches."""

    def __init__(
        self,
        whole: Circuit,
        simulator: CircuitSimulator,
        budget: int | None,
        seed: int,
        stack: ExitStack,
    ) -> None:
        self._whole, self._given_budget = whole, budget
        self._stack, self._rng = stack, np.random.default_rng(seed)
        self.counts = Counter[str]()
        """The designs that each simulator has measured, by its name."""
        self.notes: list[str] = []
        self.corners = list(range(len(whole.corners) if len(whole.corners) <= _FEW_CORNERS else 1))
        """The indices of the corners that the search simulates."""
        self.circuit = whole.without(whole.ngspice_only)
        """The circuit with only the specs that `bench` measures."""
        self.is_fast = is_fast(simulator) and bool(self.circuit.specs)
        if is_fast(simulator) and not self.is_fast:  # Every spec is a testbench's.
            simulator = NgspiceSimulator()
        try:
            bench = simulator.open_bench(
                (self.circuit if self.is_fast else whole).at(*self.corners)
            )
        except NeedsNgspiceError as error:
            self.notes.append(f"The search runs on ngspice, which is slow, because: {error}")
            self.is_fast, simulator = False, NgspiceSimulator()
            bench = simulator.open_bench(whole.at(*self.corners))
        self.circuit = self.circuit if self.is_fast else whole
        self.simulator, self.name = simulator, name_of(simulator)
        self._groups = stack.enter_context(closing(CornerBench([bench], self.circuit.signs)))
        self.nominal: Bench = Counted(self._groups, self.counts, self.name)
        self.bench: Bench = self.nominal
        """What the searches run on."""
        self.columns = np.isin(whole.specs, self.circuit.specs)
        self._slopes: Slopes | None = None
        self._testbenches: list[Bench] = []

    def begin(self, sizing: Sizing) -> None:
        """Turn to another set of targets, for the nominal design."""
        self.sizing, self.bench = sizing, self.nominal
        self.aims = sizing.targets.copy()
        """The targets, shifted to make up for this simulator's differences from ngspice."""
        self.stretch = np.ones(len(self.aims))
        """A factor on each spec's deviation, where draws have shown a longer tail."""
        self.allowed = 0.0
        """In a search for yield, the share of dies that may fail."""
        self.counts.clear()

    def seek_yield(self, random: Circuit, allowed: float) -> None:
        """From here on, all but the `allowed` share of dies must meet the targets."""
        if self._slopes is None:
            self._slopes = Slopes(self.circuit, random, self.name == "table", self.counts)
            self.notes += self._slopes.add(self.corners)
        slopes, self.allowed = self._slopes, allowed
        self.bench = YieldBench(
            self.circuit,
            self.nominal,
            lambda values: slopes(values) * self.stretch[self.columns],
            # Set aside an even share of the allowed failures for each testbench's spec.
            lambda: (self.aims[self.columns], self.allowed * self.columns.mean()),
        )

    def add_corners(self, corners: Sequence[int]) -> None:
        self._groups.benches.append(self.simulator.open_bench(self.circuit.at(*corners)))
        self.corners += corners
        if self._slopes:
            self._slopes.add(corners)
        for each in self._testbenches:
            each.close()
        self._testbenches = []

    @property
    def budget(self) -> int:
        """The designs that one search may try."""
        if self._given_budget is not None:
            return self._given_budget
        budget = _SLOW_BUDGET
        if self.is_fast:
            budget = min(_TABLE_BUDGET, _TRANSISTOR_BUDGET // (self._transistors or 1))
        if self._slopes and self.bench is not self.nominal:
            budget = self._slopes.designs_for(budget if self._slopes.is_fast else _SLOW_BUDGET)
        return max(budget // len(self.corners), 1)

    @cached_property
    def _transistors(self) -> int:
        return sum(each.kind == "m" for each in parse_netlist(self.circuit.outline).elements)

    def effort(self, found: Found) -> str:
        is_nominal = self.bench is self.nominal
        return simulations(found.simulations) if is_nominal else f"{found.simulations:,} designs"

    def misses(self, results: Results) -> Floats:
        """The shortfall of each design that `bench` has simulated."""
        return shortfall(results.specs, self.aims[self.columns], self.circuit.signs)

    def is_met(self) -> bool:
        return not self.misses(self.bench.simulate(self.sizing.values[None]))[0]

    def measure(self) -> Results:
        """Simulate the current design. The specs that `bench` does not measure are NaN."""
        return self.bench.simulate(self.sizing.values[None]).widened(self.columns)

    def search(self, spread: float, cost: Cost | None = None, share: float = 1) -> Found:
        """Search from the current design with this `share` of the budget, and keep the best."""
        start, budget = self.sizing.design, max(int(share * self.budget), 1)
        aims = self.aims[self.columns]
        found = refine(self.circuit, self.bench, aims, start, budget, cost, spread, self._rng)
        self.sizing.design = found.design
        return found

    def search_with_testbenches(self, spread: float, cost: Cost | None, share: float) -> Found:
        whole, start = self._whole, self.sizing.design
        if not self._testbenches:
            alone = whole.without(self.circuit.specs).at(*self.corners)
            opened = (NgspiceSimulator().open_beside(alone, None) for _ in range(threads()))
            self._testbenches = [self._stack.enter_context(closing(each)) for each in opened]
        testbenches = [Counted(each, self.counts, "ngspice") for each in self._testbenches]
        allowed = max(int(share * min(self.budget, _TESTBENCH_BUDGET)), 1)
        bench = Screened(self.bench, whole, self.aims, cost, testbenches, allowed)
        budget, names = SCREENED * allowed, ", ".join(whole.ngspice_only)
        _log.info("Searching on, with %s measured on ngspice for up to %d designs", names, allowed)
        found = refine(whole, bench, self.aims, start, budget, cost, spread, self._rng)
        self.sizing.design = found.design
        return found

    def ngspice(self, otherwise: Bench) -> Bench:
        """A bench for every spec on libngspice, which is ten times as quick as the program."""
        if self.name == "ngspice":
            return self.bench
        try:
            bench = NgspiceSimulator().open_bench(self._whole.at(*self.corners))
        except NgspiceMissingError:
            return otherwise
        return Counted(self._stack.enter_context(closing(bench)), self.counts, "ngspice")

    def leap(self, spread: float) -> None:
        """Move the design at random, away from one that the simulators disagree on."""
        grid, design = self.circuit.grid, self.sizing.design
        offsets = self._rng.normal(0, spread * (grid.log_high - grid.log_low))
        self.sizing.design = grid.nearest(grid.logs(design) + offsets)
