_target_: orchestrator_gym.GymTask
id: CartPole-v1
