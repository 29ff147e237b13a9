"""A worker that notes what SUMO's light C shows in each step."""

from libsumo import trafficlight

from orchestrator_traffic.lights.network.worker import NetworkWorker


class Watcher(NetworkWorker):
    shown = ()

    def _count(self, now, lost):
        self.shown += (trafficlight.getRedYellowGreenState("C"),)
        super()._count(now, lost)

    def states(self):
        return self.shown
