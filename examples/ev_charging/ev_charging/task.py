"""`env=ev_charging`: the station's settings, its metrics and the rule to beat."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from orchestrator import Case, Episode, Outcome, Task, UserError

if TYPE_CHECKING:
    from ev_charging.station import Station


@dataclass
class Charging(Task):
    """A case is a seed, which fixes a day's cars and prices."""

    chargers: Annotated[int, Field(ge=1, le=100)] = 4
    tariff_eur_per_kwh: Annotated[float, Field(ge=0)] = 0.25
    """What drivers pay."""
    shortfall_eur_per_kwh: Annotated[float, Field(ge=0)] = 1.0
    """What drivers are paid for energy that they asked for and did not get."""

    def make_env(self, copies: int) -> Station:
        from ev_charging.simulator import Supply
        from ev_charging.station import Station

        if not isinstance(self.simulator, Supply):
            raise UserError("env=ev_charging needs a power supply. Use simulator=shared_feeder.")
        return Station(
            self.simulator, self.chargers, self.tariff_eur_per_kwh, self.shortfall_eur_per_kwh
        )

    def score(self, episode: Episode) -> Outcome:
        return Outcome({"cost": episode.info["cost_eur"], "energy": episode.info["energy_kwh"]})

    def baselines(self, set_name: str, cases: Sequence[Case]) -> Mapping[str, Callable[[Any], Any]]:
        return {"charge_on_arrival": lambda batch: [[1.0] * self.chargers] * len(batch)}
