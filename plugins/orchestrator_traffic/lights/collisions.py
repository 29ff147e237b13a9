"""Counts collisions inside a SUMO worker."""

from dataclasses import dataclass, field


@dataclass
class Collisions:
    """SUMO reports a pair on every step that it overlaps. Call `add` after each."""

    count: int = 0
    _pairs: set[frozenset[str]] = field(default_factory=set)

    def add(self) -> None:
        from libsumo import simulation

        pairs = {frozenset((x.collider, x.victim)) for x in simulation.getCollisions()}
        self.count += len(pairs - self._pairs)
        self._pairs = pairs
