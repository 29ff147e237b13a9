# @package _global_
env:
  # A light that minds only its own approaches sends platoons into its neighbours' reds.
  neighbour_weight: 0.7
algo:
  gamma: 0.97
  gae_lambda: 0.8
  learning_rate: [3e-3, 0]
  entropy_coefficient: [0.003, 0]
  rollout_steps: 25
  minibatch_size: 1800
  epochs: 2
  hidden_sizes: [64, 64]
  activation: relu
  reward_scale: 0.1
train:
  steps: 800_000
  checkpoint_every: 80_000
