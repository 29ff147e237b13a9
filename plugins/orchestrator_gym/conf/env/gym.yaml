_target_: orchestrator_gym.GymTask
