# @package _global_
env:
  decision_seconds: 2
  wrappers: {normalize_reward: true}
algo:
  gamma: 0.95
  gae_lambda: 0.8
  learning_rate: [3e-3, 0]
  entropy_coefficient: [0.01, 0]
  rollout_steps: 128
  minibatch_size: 256
  epochs: 4
  hidden_sizes: [64, 64]
  activation: relu
train:
  steps: 25_600
  checkpoint_every: 5120
