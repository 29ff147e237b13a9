"""Starts a simulation, and counts what every scene reports of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import libsumo
from libsumo import simulation, vehicle

# They override a .sumocfg: a schema may be fetched from the web, and `random` drops the seed.
_ALWAYS = (
    "--xml-validation=never",
    "--xml-validation.net=never",
    "--xml-validation.routes=never",
    "--random=false",
    "--no-step-log=true",
)


def load(arguments: Sequence[str], seed: int, warns: bool = False) -> None:
    """Begin a simulation, in place of any that runs. SUMO refuses an option that is given twice."""
    if simulation.isLoaded():
        libsumo.close()
    own = [f"--seed={seed % 2**31}", f"--no-warnings={not warns}"]
    libsumo.start(["sumo", *arguments, *_ALWAYS, *own])


@dataclass
class Emissions:
    """Totals by SUMO's emission model. Call `add` after each simulation step that counts."""

    fuel_g: float = 0.0
    co2_g: float = 0.0

    def add(self, vehicles: Iterable[str], seconds: float) -> None:
        names = tuple(vehicles)
        self.fuel_g += sum(map(vehicle.getFuelConsumption, names)) * seconds / 1000
        self.co2_g += sum(map(vehicle.getCO2Emission, names)) * seconds / 1000


@dataclass
class Collisions:
    """SUMO reports a pair on every step that it overlaps. Call `add` after each."""

    count: int = 0
    _pairs: set[frozenset[str]] = field(default_factory=set)

    def add(self) -> None:
        pairs = {frozenset((x.collider, x.victim)) for x in simulation.getCollisions()}
        self.count += len(pairs - self._pairs)
        self._pairs = pairs
