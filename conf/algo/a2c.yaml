_target_: orchestrator.algorithms.A2C
