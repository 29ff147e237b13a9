import pytest

from orchestrator_traffic.sumo.copies import SumoCopies
from orchestrator_traffic.sumo.host import Host


@pytest.fixture(scope="module")
def idle_workers():
    yield (workers := [])
    for worker in workers:
        worker.close()


@pytest.fixture
def reused_workers(idle_workers, monkeypatch):
    """For tests that are not about processes: a SUMO worker that is done gets the next scene."""
    start_anew = SumoCopies._start

    def start(copies):
        if not idle_workers:
            return start_anew(copies)
        (worker := idle_workers.pop()).send(Host, *copies._hosted)
        worker.receive(60)
        worker.messages()
        return worker

    def close(copies):
        for worker in copies.workers:
            if worker.alive and not worker._is_starting:
                idle_workers.append(worker)
            else:
                worker.close()
        copies.workers = []

    monkeypatch.setattr(SumoCopies, "_start", start)
    monkeypatch.setattr(SumoCopies, "close", close)
