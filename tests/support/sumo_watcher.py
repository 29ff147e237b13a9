"""A worker that notes what SUMO's light C shows in each step. It is quick to import."""

from orchestrator_traffic.lights.network_worker import NetworkWorker


class Watcher(NetworkWorker):
    shown = ()

    def _count(self, now, lost):
        from libsumo import trafficlight

        self.shown += (trafficlight.getRedYellowGreenState("C"),)
        super()._count(now, lost)

    def states(self):
        return self.shown
