"""Finds nodes that float or lead nowhere. ngspice gives them a voltage all the same."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator

from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.spice.outline import Outline, nodes_of
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import Subcircuit, gather, instance_of

# The pins between which no direct current flows are left out. Other devices join all of theirs.
_JOINED = {"c": (), "i": (), "m": (0, 2, 3), "e": (0, 1), "g": (0, 1), "s": (0, 1)}
_PROBES = "beh"
"""A source of these kinds may drive a node that is only there to be plotted."""
_log = logging.getLogger(__name__)


def check_connections(outline: Outline, measured: Collection[str]) -> None:
    """Warn of the first few faults. The `measured` nodes are meant to be dead ends."""
    # The pins of a code model and the nodes of a polynomial source have no fixed places.
    if not any(each.text[0] == "a" or " poly" in each.text[:200] for each in outline.statements):
        for fault in list(_Wiring(outline, measured).faults())[:3]:
            warn_once(_log, fault)


class _Wiring:
    def __init__(self, outline: Outline, measured: Collection[str]) -> None:
        self._outline, self._top = outline, gather(outline.statements)
        self._measured = {*measured, *(node.rpartition(".")[2] for node in measured)}
        self._has_shunts = any(
            re.match(r"\.opt.* rshunt", each.text) for each in outline.statements
        )
        self._leaders: dict[str, str] = {}
        """A union-find: nodes with a DC path between them lead to the same node."""
        self._users: dict[str, Statement] = {}
        self._bodies: dict[Subcircuit, None] = {}

    def faults(self) -> Iterator[str]:
        self._join(self._top, "", {})
        groups = {self._leader("0")}
        for node, user in () if self._has_shunts else self._users.items():
            if self._leader(node) not in groups:
                groups.add(self._leader(node))
                advice = "Check its spelling, or tie it down with a large resistor."
                yield str(user.error(f"the node '{node}' has no DC path to ground. {advice}"))
        for body in self._bodies:
            yield from self._dead_ends(body)

    def _join(self, body: Subcircuit, path: str, ports: dict[str, str]) -> None:
        self._bodies[body] = None
        for line in (each for each in body.statements if each.text[0] not in ".k"):
            nodes = [self._outline.flat_node(node, path, ports) for node in nodes_of(line)]
            for node in nodes:
                self._users.setdefault(node, line)
            if line.text[0] == "x":
                inner = instance_of(line, body)[0]
                inside = dict(zip(inner.ports, nodes, strict=False))
                self._join(inner, f"{path}{line.keyword}.", inside)
                continue
            pins = _JOINED.get(line.text[0], range(len(nodes)))
            joined = [node for pin, node in enumerate(nodes) if pin in pins]
            for node in joined[1:]:
                self._leaders[self._leader(node)] = self._leader(joined[0])

    def _leader(self, node: str) -> str:
        while (leader := self._leaders.get(node, node)) != node:
            self._leaders[node] = self._leaders.get(leader, leader)  # Path halving.
            node = leader
        return node

    def _dead_ends(self, body: Subcircuit) -> Iterator[str]:
        if any(each.model for each in body.statements) and body is not self._top:
            return  # a kit's device
        arguments = (each.text.partition(" ")[2] for each in body.statements)
        uses = Counter(word for text in arguments for word in re.split(r"[ ,()=]+", text))
        known = {*self._outline.shared, *self._measured, *body.ports}
        # The lines of our own benches have the number 0.
        for line in (x for x in body.statements if x.text[0] not in f".k{_PROBES}" and x.line):
            for node in nodes_of(line):
                if uses[node] == 1 and node not in known:
                    yield str(line.error(f"nothing else is on the node '{node}'. Is it misspelt?"))
