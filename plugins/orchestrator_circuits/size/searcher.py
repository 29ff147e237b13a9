"""Runs the searches of `size` on the quickest simulator that takes the circuit."""

import logging
from contextlib import ExitStack, closing

import numpy as np

from orchestrator.toolkit.support import threads
from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.simulator import (
    Bench,
    CircuitSimulator,
    Results,
    is_fast,
    name_of,
)
from orchestrator_circuits.ngspice.session import NgspiceMissingError
from orchestrator_circuits.ngspice.simulator import NgspiceSimulator
from orchestrator_circuits.size.benches import SCREENED, Counted, Screened
from orchestrator_circuits.size.refine import Cost, Found, refine
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.spice.elements import NeedsNgspiceError
from orchestrator_circuits.spice.netlist import parse_netlist

_TABLE_BUDGET, _SLOW_BUDGET = 200_000, 2000
_TRANSISTOR_BUDGET = 1_800_000
"""Simulations times transistors, so that a large circuit takes no longer than a small one."""
_TESTBENCH_BUDGET = 500
_log = logging.getLogger(__name__)


class Searcher:
    """Each search moves the design of its `Sizing`. A fast simulator skips the testbenches."""

    def __init__(
        self,
        sizing: Sizing,
        simulator: CircuitSimulator,
        budget: int | None,
        seed: int,
        stack: ExitStack,
    ) -> None:
        self._sizing, self._stack, self._rng = sizing, stack, np.random.default_rng(seed)
        whole = sizing.circuit
        self.circuit = whole.without(whole.ngspice_only)
        """With the specs that `bench` measures."""
        self.is_fast = is_fast(simulator) and bool(self.circuit.specs)
        if is_fast(simulator) and not self.is_fast:  # Every spec is a testbench's.
            simulator = NgspiceSimulator()
        try:
            bench = simulator.open_bench(self.circuit if self.is_fast else whole)
        except NeedsNgspiceError as error:
            sizing.story.append(f"The search runs on ngspice, which is slow, because: {error}")
            self.is_fast, simulator = False, NgspiceSimulator()
            bench = simulator.open_bench(whole)
        self.circuit = self.circuit if self.is_fast else whole
        self.simulator, self.name = simulator, name_of(simulator)
        self.bench = self._counted(bench, self.name)
        self.columns = np.isin(whole.specs, self.circuit.specs)
        self.budget = self._usual_budget() if budget is None else budget
        self.aims = sizing.targets.copy()
        """The targets, moved by what ngspice was found to say differently."""
        self._testbenches: list[Bench] = []

    def misses(self, results: Results) -> Floats:
        """The shortfall of each design that `bench` has simulated."""
        return shortfall(results.specs, self.aims[self.columns], self.circuit.signs)

    def is_met(self) -> bool:
        return not self.misses(self.bench.simulate(self._sizing.values[None]))[0]

    def measure(self) -> Results:
        """The design on the bench, with NaN for the specs that this lacks."""
        return self.bench.simulate(self._sizing.values[None]).widened(self.columns)

    def search(self, spread: float, cost: Cost | None = None, share: float = 1) -> Found:
        """With this share of the budget."""
        start, budget = self._sizing.design, max(int(share * self.budget), 1)
        aims = self.aims[self.columns]
        found = refine(self.circuit, self.bench, aims, start, budget, cost, spread, self._rng)
        self._sizing.design = found.design
        return found

    def search_with_testbenches(self, spread: float, cost: Cost | None, share: float) -> Found:
        whole, start = self._sizing.circuit, self._sizing.design
        if not self._testbenches:
            alone = whole.without(self.circuit.specs)
            opened = (NgspiceSimulator().open_beside(alone, None) for _ in range(threads()))
            self._testbenches = [self._counted(each, "ngspice") for each in opened]
        allowed = max(int(share * min(self.budget, _TESTBENCH_BUDGET)), 1)
        bench = Screened(self.bench, whole, self.aims, cost, self._testbenches, allowed)
        budget, names = SCREENED * allowed, ", ".join(whole.ngspice_only)
        _log.info("Searching on, with %s measured on ngspice for up to %d designs", names, allowed)
        found = refine(whole, bench, self.aims, start, budget, cost, spread, self._rng)
        self._sizing.design = found.design
        return found

    def ngspice(self, otherwise: Bench) -> Bench:
        """A bench for every spec on libngspice, which is ten times as quick as the program."""
        if self.name == "ngspice":
            return self.bench
        try:
            return self._counted(NgspiceSimulator().open_bench(self._sizing.circuit), "ngspice")
        except NgspiceMissingError:
            return otherwise

    def leap(self, spread: float) -> None:
        """Move the design at random, away from one that the simulators disagree on."""
        grid, design = self.circuit.grid, self._sizing.design
        offsets = self._rng.normal(0, spread * (grid.log_high - grid.log_low))
        self._sizing.design = grid.nearest(grid.logs(design) + offsets)

    def _usual_budget(self) -> int:
        budget = _SLOW_BUDGET
        if self.is_fast:
            count = sum(each.kind == "m" for each in parse_netlist(self.circuit.outline).elements)
            budget = min(_TABLE_BUDGET, _TRANSISTOR_BUDGET // (count or 1))
        return budget // len(self.circuit.corners)

    def _counted(self, bench: Bench, name: str) -> Bench:
        return Counted(self._stack.enter_context(closing(bench)), self._sizing.counts, name)
