_target_: orchestrator_gym.task.GymTask
