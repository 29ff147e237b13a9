_target_: orchestrator_gym.task.GymTask
id: CartPole-v1
