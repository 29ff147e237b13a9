"""For a launcher that runs a sweep's jobs on other machines."""

from orchestrator.config.references import environment_variables as environment_variables
from orchestrator.runs.trust import adopt_run as adopt_run
from orchestrator.sweeps.job import JobProcess as JobProcess
from orchestrator.sweeps.job import SweepJob as SweepJob
from orchestrator.sweeps.processes import Running as Running
from orchestrator.tracking.location import configured_uri as configured_uri
from orchestrator.tracking.tracker import fetch_run as fetch_run
