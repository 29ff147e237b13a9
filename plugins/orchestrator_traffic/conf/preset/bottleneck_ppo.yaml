# @package _global_
env:
  num_envs: 2
  validation_cases: 2
  hold: 20
  same_across_lanes: true
  # Only limits under about 4 m/s hold any traffic back.
  action_power: 4
  reward: shaped
algo:
  gamma: 0.85
  gae_lambda: 0.9
  learning_rate: [3e-3, 0]
  initial_std: 0.6
  rollout_steps: 75
  minibatch_size: 50
  epochs: 4
  hidden_sizes: [32]
  reward_scale: 0.01
train:
  steps: 3600
  checkpoint_every: 900
