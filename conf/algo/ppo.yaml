_target_: orchestrator.algorithms.PPO
