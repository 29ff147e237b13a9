"""A worker that notes what SUMO's light C shows in each step."""

from libsumo import simulation, trafficlight

from orchestrator_traffic.lights.network.worker.episode import NetworkWorker


class Watcher(NetworkWorker):
    shown = ()

    def _advance(self, time):
        while True:
            super()._advance(0.0)
            self.shown += (trafficlight.getRedYellowGreenState("C"),)
            if simulation.getTime() >= time - 1e-6:
                break

    def states(self):
        return self.shown
