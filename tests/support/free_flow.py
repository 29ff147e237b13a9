"""A traffic simulator as another plugin would write it: nobody heeds a leader or a light."""

from dataclasses import dataclass

import numpy as np

from orchestrator_traffic import TOTALS, GridEngine, RoadEngine, Simulator


@dataclass
class FreeFlow(Simulator):
    speed: float = 4.0

    name = "free flow"
    scenes = ("ring", "grid")

    def roads(self, scene, copies):
        return FreeRing(scene, copies, self.speed)

    def grid(self, streets, copies, is_recorded):
        return FreeGrid(copies, self.speed)


class FreeRing(RoadEngine):
    def __init__(self, scene, copies, speed):
        self.traffic, self.scene = scene.empty_traffic(copies), scene
        self.traffic.count[:], self.traffic.speed[:] = scene.places, speed

    def start(self, rows, plans):
        self.traffic.totals[rows] = 0
        self.traffic.position[rows, 0] = np.reshape([x.position for x in plans], (len(rows), -1))

    def advance(self, rows, actions, steps):
        traffic, seconds = self.traffic, steps * self.scene.rules.step
        traffic.position[rows] += (metres := traffic.speed[rows] * seconds)
        traffic.totals[rows, TOTALS.index("metres")] += metres.sum((1, 2))
        traffic.totals[rows, TOTALS.index("road_seconds")] += self.scene.places * seconds


class FreeGrid(GridEngine):
    def __init__(self, copies, speed):
        self.copies, self.speed = copies, speed

    def restart(self, traffic, scenes, seeds):
        """It keeps nothing from one second to the next."""

    def advance(self, traffic, signals):
        on_road = np.arange(traffic.due.shape[2]) < traffic.entered[..., None]
        traffic.speed[on_road] = self.speed
        traffic.position[on_road] += self.speed

    def totals(self):
        return {"collisions": np.zeros(self.copies)}
