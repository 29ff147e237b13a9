"""One grid in libsumo, inside a worker."""

from collections.abc import Sequence
from dataclasses import dataclass

from libsumo import simulation, trafficlight, vehicle

from orchestrator_traffic.simulation.driver import AUTOMATED, LENGTH
from orchestrator_traffic.simulation.grid_layout import (
    BLOCK_M,
    STOP_LINE_M,
    edge_name,
    shown_corridor,
)
from orchestrator_traffic.simulation.recording import Recording
from orchestrator_traffic.sumo.worker.camera import Camera
from orchestrator_traffic.sumo.worker.running import Collisions, Emissions, load

_LETTERS = ("Grry", "ryGr")
"""Each street's signal letters. The index is twice the phase, plus 1 during the change to it."""


@dataclass
class GridWorker:
    arguments: Sequence[str]
    size: int
    is_recorded: bool

    def start(self, seed: int) -> None:
        load(self.arguments, seed)
        size = self.size
        axes = {
            f"{edge_name(corridor, block)}_0": corridor // (2 * size)
            for corridor in range(4 * size)
            for block in range(size)
        }
        self._states = []
        for light in range(size * size):
            letters = [_LETTERS[axes[lane]] for lane in trafficlight.getControlledLanes(str(light))]
            self._states.append(["".join(state) for state in zip(*letters, strict=True)])
        self._shown = [-1] * len(self._states)
        self._emissions, self._collisions = Emissions(), Collisions()
        starts = {
            edge_name(shown_corridor(size), block): block and block * BLOCK_M + STOP_LINE_M
            for block in range(size + 1)
        }
        self._camera = Camera(1.0, starts) if self.is_recorded else None

    def show(self, shown: Sequence[int]) -> None:
        for light, (state, before) in enumerate(zip(shown, self._shown, strict=True)):
            if state != before:
                trafficlight.setRedYellowGreenState(str(light), self._states[light][state])
        self._shown = list(shown)

    def step(
        self,
        shown: Sequence[int],
        entering: Sequence[tuple[int, int, float, bool]],
        commands: Sequence[tuple[int, float]],
        watched: Sequence[int],
    ) -> tuple[list[tuple[float, float] | None], tuple[float, float, float]]:
        """Gives each watched vehicle's position and speed (None once it has left), and totals."""
        self.show(shown)
        for number, corridor, speed, connected in entering:
            kind = AUTOMATED if connected else "human"
            vehicle.add(
                str(number), str(corridor), kind, departPos=str(LENGTH), departSpeed=f"{speed:.6f}"
            )
        # Before the step, as nothing can be asked about a vehicle's last second.
        self._emissions.add(before := vehicle.getIDList(), 1.0)
        present = set(before)
        for number, speed in commands:
            if str(number) in present:
                vehicle.setSpeed(str(number), speed)
        simulation.step()
        present = set(vehicle.getIDList())
        names = [str(number) for number in watched]
        self._collisions.add()
        if self._camera:
            self._camera.capture()
        seen = [
            (LENGTH + vehicle.getDistance(name), vehicle.getSpeed(name))
            if name in present
            else None
            for name in names
        ]
        return seen, (self._collisions.count, self._emissions.fuel_g, self._emissions.co2_g)

    def recording(self) -> Recording:
        assert self._camera
        return self._camera.recording()
