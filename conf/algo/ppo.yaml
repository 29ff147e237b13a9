_target_: orchestrator.PPO
