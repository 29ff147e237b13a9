"""Car following for compiled kernels. A gap is from bumper to bumper, in metres."""

import math

from orchestrator_traffic.simulation.driver import EMERGENCY_BRAKING, Driver
from orchestrator_traffic.simulation.jit import inlined

NO_LEADER = 1e6
"""The gap on an empty road."""


@inlined
def idm(speed: float, gap: float, leader_speed: float, driver: Driver) -> float:
    """The driver's acceleration, without limits."""
    closing = (speed - leader_speed) * (0.5 / math.sqrt(driver.acceleration * driver.braking))
    crowding = (driver.standstill_gap + max(0.0, speed * (driver.headway + closing))) / max(
        gap, 1e-3
    )
    share = speed * (1 / driver.top_speed)
    share *= share
    return driver.acceleration * (1 - share * share - crowding * crowding)


@inlined
def next_speed(speed: float, acceleration: float, step: float) -> float:
    """As in SUMO, a vehicle then covers `step` times this new speed."""
    return max(0.0, speed + step * max(acceleration, -EMERGENCY_BRAKING))


@inlined
def safe_speed(gap: float, leader_speed: float, braking: float, reaction: float) -> float:
    """The top speed at which one can stop behind a leader that brakes as hard (Krauss, 1998)."""
    lag = braking * reaction
    return math.sqrt(lag * lag + leader_speed * leader_speed + 2 * braking * max(gap, 0.0)) - lag
