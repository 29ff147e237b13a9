_target_: orchestrator.IMPALA
