"""A day at a charging station, as a plain Gymnasium env. Its figures are made up but plausible."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ev_charging.simulator import Supply

Vector = NDArray[np.float32]
HOURS = 24
OPENING_HOUR = 7
SHORTEST_STAY, LONGEST_STAY = 3, 12
ARRIVAL_CHANCE = 0.35
"""At each free charger, each hour."""
# By hour of the clock: cheap at night and under the midday sun, dear at breakfast and dinner.
USUAL_EUR_PER_KWH = {0: 0.14, 4: 0.10, 8: 0.32, 13: 0.12, 19: 0.42, 22: 0.22}


class Station(gym.Env[Vector, Vector]):
    """Cars come at random, say when they will leave and how much energy they want, and wait.

    Observation: the share of the day gone, this hour's price and the next hour's (the day-ahead
    market has set both), then for each charger the kWh still wanted, then its car's hours left,
    then how many of those hours it could stand idle.
    Action: each charger's share of full power for the next hour, from 0 to 1.
    Reward: the profit in EUR, less the payment for any shortfall. That is booked in the hour in
    which it becomes certain.
    End: after 24 hours, when every car has left.
    """

    def __init__(self, supply: Supply, chargers: int, tariff: float, shortfall: float) -> None:
        self._supply, self._chargers = supply, chargers
        self._tariff, self._shortfall = tariff, shortfall
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3 + 3 * chargers,), np.float32)
        self.action_space = gym.spaces.Box(0, 1, (chargers,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        clock = OPENING_HOUR + np.arange(HOURS + 2)
        usual = np.interp(clock, [*USUAL_EUR_PER_KWH], [*USUAL_EUR_PER_KWH.values()], period=24)
        self._prices = usual * np.exp(self.np_random.normal(0, 0.05, len(clock)).cumsum())
        self._hour, self._cost_eur, self._energy_kwh = 0, 0.0, 0.0
        self._needs_kwh, self._hours_left = np.zeros(self._chargers), np.zeros(self._chargers)
        self._admit_cars()
        return self._observe(), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        throttles = np.clip(np.asarray(action, np.float64), 0, 1)
        delivered, bought = self._supply.charge(throttles, self._needs_kwh)
        energy_kwh, cost_eur = delivered.sum(), self._prices[self._hour] * bought.sum()
        self._hour += 1
        self._hours_left = np.maximum(self._hours_left - 1, 0)
        wanted = self._needs_kwh - delivered
        self._needs_kwh = np.minimum(wanted, self._hours_left * self._supply.charger_kw)
        missed_kwh = (wanted - self._needs_kwh).sum()
        self._energy_kwh += energy_kwh
        self._cost_eur += cost_eur
        self._admit_cars()
        reward = self._tariff * energy_kwh - cost_eur - self._shortfall * missed_kwh
        info = {"cost_eur": self._cost_eur, "energy_kwh": self._energy_kwh}
        return self._observe(), float(reward), self._hour == HOURS, False, info

    def _admit_cars(self) -> None:
        """No draw depends on the actions, so every policy meets the same cars on the same day."""
        rng, count = self.np_random, self._chargers
        stays = np.minimum(rng.integers(SHORTEST_STAY, LONGEST_STAY + 1, count), HOURS - self._hour)
        needs_kwh = rng.uniform(0.15, 0.6, count) * stays * self._supply.charger_kw
        arrives = rng.random(count) < ARRIVAL_CHANCE
        arrives &= (self._hours_left == 0) & (stays >= SHORTEST_STAY)
        self._hours_left[arrives], self._needs_kwh[arrives] = stays[arrives], needs_kwh[arrives]

    def _observe(self) -> Vector:
        spare_hours = self._hours_left - self._needs_kwh / self._supply.charger_kw
        day = [self._hour / HOURS, *self._prices[self._hour : self._hour + 2]]
        return np.concatenate(
            [day, self._needs_kwh, self._hours_left, spare_hours], dtype=np.float32
        )
