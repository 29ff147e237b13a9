"""What a scene uses inside the worker. libsumo is imported late, as only the worker may hold it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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
    import libsumo

    if libsumo.simulation.isLoaded():
        libsumo.close()
    own = [f"--seed={seed % 2**31}", f"--no-warnings={not warns}"]
    libsumo.start(["sumo", *arguments, *_ALWAYS, *own])


@dataclass
class Emissions:
    """Totals by SUMO's emission model. Call `add` after each simulation step that counts."""

    fuel_g: float = 0.0
    co2_g: float = 0.0

    def add(self, vehicles: Iterable[str], seconds: float) -> None:
        from libsumo import vehicle

        names = tuple(vehicles)
        self.fuel_g += sum(map(vehicle.getFuelConsumption, names)) * seconds / 1000
        self.co2_g += sum(map(vehicle.getCO2Emission, names)) * seconds / 1000
