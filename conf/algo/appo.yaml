_target_: orchestrator.algorithms.APPO
