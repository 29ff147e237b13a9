_target_: orchestrator.TD3
