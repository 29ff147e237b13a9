# @package _global_
env:
  decision_seconds: 2
algo:
  gamma: 0.92
  gae_lambda: 0.8
  learning_rate: [3e-3, 0]
  entropy_coefficient: [0.01, 0]
  rollout_steps: 25
  minibatch_size: 1800
  epochs: 3
  hidden_sizes: [64, 64]
  activation: relu
  reward_scale: 0.05
train:
  steps: 512_000
  checkpoint_every: 64_000
