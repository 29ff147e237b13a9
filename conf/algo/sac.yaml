_target_: orchestrator.algorithms.SAC
