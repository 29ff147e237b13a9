"""For a simulator in a process of its own. It is quick to import, also inside that process."""

from orchestrator.support.names import define_in_script as define_in_script
from orchestrator.support.names import defined_in_script as defined_in_script
from orchestrator.support.workers import Worker as Worker
from orchestrator.support.workers import WorkerLost as WorkerLost
