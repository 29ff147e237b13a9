_target_: orchestrator.SAC
