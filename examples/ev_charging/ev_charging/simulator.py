"""The station's physics, apart from its cars and prices: `simulator=shared_feeder`."""

from dataclasses import dataclass
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

Array = NDArray[np.float64]


@runtime_checkable
class Supply(Protocol):
    """What the station needs of a simulator. The last axis of an array is the charger."""

    charger_kw: float
    """The most that one car can be given."""

    def charge(self, throttles: Array, needs_kwh: Array) -> tuple[Array, Array]:
        """One hour at these shares of full power. Gives the kWh delivered, and the kWh bought."""


@dataclass
class SharedFeeder:
    """Chargers behind one grid connection. Over its limit, all are turned down in proportion."""

    charger_kw: Annotated[float, Field(gt=0)] = 11.0
    grid_kw: Annotated[float, Field(gt=0)] = 33.0
    efficiency: Annotated[float, Field(gt=0, le=1)] = 0.92

    def charge(self, throttles: Array, needs_kwh: Array) -> tuple[Array, Array]:
        wanted = np.minimum(throttles * self.charger_kw, needs_kwh)
        load_kw = wanted.sum(-1, keepdims=True) / self.efficiency
        delivered = wanted * (self.grid_kw / np.maximum(load_kw, self.grid_kw))
        return delivered, delivered / self.efficiency
