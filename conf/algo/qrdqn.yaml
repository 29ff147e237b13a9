_target_: orchestrator.QRDQN
