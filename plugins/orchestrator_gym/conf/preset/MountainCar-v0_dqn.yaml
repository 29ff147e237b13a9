# @package _global_
# Random actions almost never reach the goal. With small rewards the first networks are nearly random
# rules, and with long rollouts each is followed for long enough to swing the car up.
env:
  num_envs: 2
  wrappers:
    normalize_observation: true
algo:
  gamma: 0.98
  reward_scale: 0.03
  learning_rate: [0.003, 0]
  buffer_size: 20_000
  learning_starts: 200
  rollout_steps: 100
  target_update_every: 200
  epsilon: [0.2, 0.05]
train:
  steps: 120_000
