# @package _global_
env:
  num_envs: 4
algo:
  hidden_sizes: [64, 64]
  gamma: 0.98
  learning_rate: [0.003, 0.0003]
  batch_size: 128
  rollout_steps: 4
  tau: 0.02
  initial_temperature: 0.3
train:
  steps: 10_000
