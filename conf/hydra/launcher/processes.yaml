_target_: orchestrator.Processes
