_target_: orchestrator.algorithms.TD3
