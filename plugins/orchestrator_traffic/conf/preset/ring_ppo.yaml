# @package _global_
env:
  num_envs: 64
  hold: 20
  # Calm traffic needs accelerations of about 0.01 m/s^2, which exploration would drown.
  action_power: 3
  reward: shaped
  validation_cases: 32
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.97
  # Whole episodes and no bootstrapping: a critic that cannot see the ring's length takes more
  # speed for a longer ring, and would talk the policy into waves.
  gae_lambda: 1
  rollout_steps: 150
  learning_rate: [3e-3, 0]
  initial_std: 0.15
  minibatch_size: 1200
  epochs: 4
  hidden_sizes: [32, 32]
  reward_scale: 0.002
train:
  steps: 768_000
  checkpoint_every: 48_000
