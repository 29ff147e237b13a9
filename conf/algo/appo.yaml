_target_: orchestrator.APPO
