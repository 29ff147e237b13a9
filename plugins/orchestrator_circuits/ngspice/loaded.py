"""One deck in a worker, which is resized for each design and replaced at need."""

import logging
import re
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.session import Reply, Session, Step, refusal
from orchestrator_circuits.spice.expressions import Expression
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist

SEED = "sized_seed_"
"""A design may have a column of this name, which seeds the deck's random functions."""
FIRST_SECONDS = 600.0
"""The time limit for the start design. The time that it takes sets the limit for the others."""
_LEAST_SECONDS, _TIMES_THE_FIRST = 10.0, 20
_FIRST_DIES = 10
# What `alter` calls the values that it can change in a loaded circuit.
_ALTERABLE = {
    ("m", "m"): "m", ("r", "value"): "resistance", ("c", "value"): "capacitance",
    ("l", "value"): "inductance", ("v", "dc"): "dc", ("i", "dc"): "dc",
}  # fmt: skip
_log = logging.getLogger(__name__)

Alterations = tuple[Netlist, list[tuple[str, Expression]]]


def time_limit(first_seconds: float) -> float:
    return max(_LEAST_SECONDS, _TIMES_THE_FIRST * first_seconds)


class LoadedDeck:
    """A subclass calls `_start` once it can say what its `_trial` is."""

    def __init__(
        self, circuit: Circuit, deck: Deck, timeout_seconds: float | None, recycle_after: int
    ) -> None:
        self.circuit, self.deck = circuit, deck
        self.timeout_seconds, self.recycle_after = timeout_seconds, recycle_after
        self.session: Session | None = None
        self._extra_lines: list[str] = []
        self._alterations: Alterations | None = None
        self._served, self._limit, self._has_timed_out = 0, FIRST_SECONDS, False

    def close(self) -> None:
        if self.session is not None:
            self.session.close()

    def _trial(self) -> list[Step]:
        """Steps that test the loaded deck. The test fails if a vector cannot be read."""
        raise NotImplementedError

    def _start(self) -> Reply:
        """A new worker, with the deck loaded and shown to simulate."""
        self.close()
        circuit, began = self.circuit, time.monotonic()
        session = self.session = Session(circuit.settings)
        self._served = 0
        lines = scripts.deck_lines(circuit, self.deck, circuit.grid.values(circuit.grid.start))
        load: Step = ("load", ["sizing", *self._extra_lines, *lines, ".end"])
        is_drawn = SEED in circuit.grid.names
        seeding: list[Step] = [("run", self._seeding(0))] if is_drawn else []
        limit = max(self.timeout_seconds or 0, FIRST_SECONDS)
        reply = session.request([*seeding, load, *self._trial()], limit)
        # A random die may have no operating point, so try others before blaming the deck.
        for seed in range(1, _FIRST_DIES if is_drawn else 0):
            if not reply.complete and session.worker.alive:
                again: list[Step] = [("run", self._seeding(seed)), ("run", "reset")]
                reply = session.request([*again, *self._trial()], limit)
        if not reply.complete:
            session.close()
            is_apart = Path(circuit.card_name).name != self._name
            raise refusal(
                self._name + f" on the model card {circuit.card_name}" * is_apart,
                [reply],
                "Correct the card or the netlist. The start design must have an operating point.",
            )
        self._limit = time_limit(time.monotonic() - began)
        return reply

    def _seeding(self, seed: float) -> str:
        """Each testbench has its own stream, as its n-th draw is not the netlist's n-th device."""
        own = 0 if self.deck is self.circuit.corners[0] else zlib.crc32(self.deck.name.encode())
        return f"setseed {(int(seed) + own) % (2**31 - 1) + 1}"

    @property
    def _name(self) -> str:
        is_netlist = self.deck is self.circuit.corners[0]
        netlist = str(self.circuit.description.netlist)
        return netlist if is_netlist else f"the testbench '{self.deck.name}'"

    def _begin(self, design: Floats, steps: Sequence[Step]) -> Reply:
        """Resize the circuit, then take the steps."""
        if (
            self.session is None
            or not self.session.worker.alive
            or self._served >= self.recycle_after
        ):
            self._start()
        self._served += 1
        given = dict(zip(self.circuit.grid.names, design, strict=True))
        if self._alterations is None:
            known = self.deck.outline.parameters
            commands = [f"alterparam {k}={value:.15g}" for k, value in given.items() if k in known]
            commands += [self._seeding(given[SEED])] if SEED in given else []
            steps = [("run", "reset"), *steps]
        else:
            netlist, changes = self._alterations
            scope = netlist.scope(given)
            with np.errstate(all="ignore"):  # ngspice refuses a NaN, which fails the design
                commands = [f"alter {target}={value(scope):.15g}" for target, value in changes]
        return self._request([*(("set", command) for command in commands), *steps])

    def _request(self, steps: Sequence[Step]) -> Reply:
        assert self.session is not None
        reply = self.session.request(steps, limit := self.timeout_seconds or self._limit)
        if reply.timed_out and not self._has_timed_out:
            self._has_timed_out = True
            _log.warning(
                "A design of %s reached the time-out of %.3g s, and counts as failed, as will any "
                "other that does. To wait longer, use simulator=ngspice "
                "simulator.timeout_seconds=SECONDS.",
                *(self._name, limit),
            )
        return reply


def numbers_of(reply: Reply) -> list[float]:
    """The result that each vector holds, or NaN."""
    numbers = [each[0].real if each.size == 1 else np.nan for each in reply.vectors]
    return [number if abs(number) < scripts.FAILED / 10 else np.nan for number in numbers]


def alterations(circuit: Circuit) -> Alterations | None:
    """How to resize the circuit in place, or None if ngspice must parse it for every design."""
    try:
        netlist = parse_netlist(circuit.outline).decided(circuit.grid.names)
    except UserError:
        return None
    changing = netlist.following(circuit.grid.names)
    behind_models = circuit.outline.behind(netlist.settings)
    fixed = [*behind_models, *(name for volts in netlist.nodesets.values() for name in volts.names)]
    if circuit.is_random or changing.intersection(fixed):
        return None
    changes = []
    for element in netlist.elements:
        if element.letter:
            return None
        for key, value in element.values.items():
            if value.names & changing:
                is_multiplied = element.kind != "m" and "m" in element.values
                # In a command, the brackets of a name such as r1<0> would be redirections.
                is_plain = re.fullmatch(r"[a-z0-9_.]+", element.name)
                if is_multiplied or not is_plain or (element.kind, key) not in _ALTERABLE:
                    return None
                changes.append((f"{element.name} {_ALTERABLE[element.kind, key]}", value))
    return netlist, changes
