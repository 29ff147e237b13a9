# @package _global_
env:
  # The raw grid indices would otherwise swamp the specs, which lie within 1 of 0.
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.97
  gae_lambda: 0.9
  learning_rate: [3e-3, 0]
  entropy_coefficient: 0.01
  rollout_steps: 32
  minibatch_size: 1024
  epochs: 4
  hidden_sizes: [64, 64]
  reward_scale: 0.1
train:
  steps: 1_638_400
  checkpoint_every: 204_800
