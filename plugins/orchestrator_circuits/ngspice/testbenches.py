"""Measures the specs that only a testbench's own analyses give."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.simulator import Bench, Complexes, Results
from orchestrator_circuits.ngspice.loaded import LoadedDeck, numbers_of
from orchestrator_circuits.ngspice.own_measures import OwnMeasures, scripted_decks
from orchestrator_circuits.ngspice.session import Step

_PROBE, _LOADED = "vsized_probe", "sized_loaded_"
_log = logging.getLogger(__name__)


class Testbench(LoadedDeck):
    """It runs with its own options, so that it gives what plain ngspice gives."""

    def __init__(
        self, circuit: Circuit, deck: Deck, timeout_seconds: float | None, recycle_after: int
    ) -> None:
        super().__init__(circuit, deck, timeout_seconds, recycle_after)
        self.own = OwnMeasures(circuit, deck)
        self._extra_lines = [f"{_PROBE} {_PROBE} 0 0", *self.own.saves]
        reply = self._start()
        # A mistake in a `.meas` would otherwise show only as a run that never succeeds.
        results = zip(self.own.vectors, numbers_of(reply), strict=False)
        if failed := [name for name, number in results if np.isnan(number)]:
            lines = (each for each in reply.messages if not each.startswith("Note: "))
            said = " ".join(" ".join(list(dict.fromkeys(lines))[:3]).split())
            _log.warning("The .meas %s fails for the start design. %s", ", ".join(failed), said)

    def measure(self, design: Floats) -> dict[str, float]:
        reply = self._begin(design, self._steps(design))
        return dict(zip(self.own.vectors, numbers_of(reply), strict=True))

    def _trial(self) -> list[Step]:
        # A result may fail for one design. Our own source can be read only if the deck loaded.
        loaded: list[Step] = [("run", f"let {_LOADED} = @{_PROBE}[dc]"), ("read", _LOADED)]
        return self._steps(self.circuit.grid.values(self.circuit.grid.start)) + loaded

    def _steps(self, design: Floats) -> list[Step]:
        steps: list[Step] = [("run", command) for command in self.own.commands(design)]
        return steps + [("read", name) for name in self.own.vectors.values()]


class ScriptedBench:
    """At one corner: the testbenches on ngspice, beside another bench for the built-in measures."""

    def __init__(
        self,
        circuit: Circuit,
        open_rest: Callable[[Circuit], Bench] | None,
        timeout_seconds: float | None,
        recycle_after: int,
    ) -> None:
        self.circuit, self._others = circuit, circuit.without(circuit.ngspice_only)
        with ExitStack() as stack:
            self._testbenches = [
                stack.enter_context(
                    closing(Testbench(circuit, deck, timeout_seconds, recycle_after))
                )
                for deck in scripted_decks(circuit)
            ]
            self._rest = None
            # The netlist may hold nothing but a subcircuit.
            if open_rest and circuit.outline.nodes:
                self._rest = stack.enter_context(closing(open_rest(self._others)))
            self._open = stack.pop_all()

    def simulate(self, values: Floats) -> Results:
        count, specs = len(values), self.circuit.description.specs
        rest = Results(np.empty((count, 0)), np.empty((count, 0)), np.full(count, np.nan))
        rest = self._rest.simulate(values) if self._rest else rest
        columns = dict(zip(self._others.specs, rest.specs.T, strict=True))
        rows = [
            {name: x for bench in self._testbenches for name, x in bench.measure(design).items()}
            for design in values
        ]
        for name in self.circuit.ngspice_only:
            columns[name] = np.array([row[specs[name].of or ""] for row in rows])
        return replace(rest, specs=np.stack([columns[name] for name in specs], axis=1))

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        assert self._rest is not None
        return self._rest.response(values)

    def close(self) -> None:
        self._open.close()
