_target_: orchestrator.algorithms.IMPALA
