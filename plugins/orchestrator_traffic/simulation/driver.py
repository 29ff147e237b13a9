"""The human driver: the Intelligent Driver Model (Treiber et al., 2000), on every simulator."""

from typing import NamedTuple

LENGTH = 5.0
"""The length of every vehicle, in metres. Positions are those of front bumpers."""
EMERGENCY_BRAKING = 9.0
AUTOMATED = "automated"
"""The SUMO vehicle type that pictures mark."""


class Driver(NamedTuple):
    """In SI units, with an exponent of 4. The defaults are Flow's on its closed tracks."""

    top_speed: float = 30.0
    headway: float = 1.0
    acceleration: float = 1.0
    braking: float = 1.5
    standstill_gap: float = 2.0

    def vehicle_type(self, step_seconds: float) -> dict[str, object]:
        """The attributes of a SUMO `vType` that follows as `following.next_speed` does."""
        return {
            "carFollowModel": "IDM",
            "maxSpeed": self.top_speed,
            "tau": self.headway,
            "accel": self.acceleration,
            "decel": self.braking,
            "emergencyDecel": EMERGENCY_BRAKING,
            "minGap": self.standstill_gap,
            "length": LENGTH,
            "delta": 4,
            "stepping": step_seconds,  # or SUMO would split a step into quarter seconds
            "speedFactor": 1,
            "speedDev": 0,
        }

    def steady_speed(self, gap: float) -> float:
        """The speed at which this gap to a leader of the same speed calls for no acceleration."""
        low, high = 0.0, self.top_speed
        for _ in range(50):
            speed = (low + high) / 2
            wanted = self.standstill_gap + speed * self.headway
            if wanted**2 < gap**2 * (1 - (speed / self.top_speed) ** 4):
                low = speed
            else:
                high = speed
        return low


SUMO_DRIVER = Driver(acceleration=2.6, braking=4.5, standstill_gap=2.5)
"""SUMO's default car under the IDM, which Flow has on its open networks."""
