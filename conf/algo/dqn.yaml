_target_: orchestrator.algorithms.DQN
