_target_: orchestrator.DQN
