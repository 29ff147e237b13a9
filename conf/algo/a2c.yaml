_target_: orchestrator.A2C
