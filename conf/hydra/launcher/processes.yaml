_target_: orchestrator.sweeps.processes.Processes
