_target_: orchestrator.TQC
