# @package _global_
env:
  num_envs: 32
algo:
  gamma: 0.98
  gae_lambda: 0.8
  rollout_steps: 32
  minibatch_size: 256
  epochs: 10
  learning_rate: [0.003, 0]
train:
  steps: 50_000
