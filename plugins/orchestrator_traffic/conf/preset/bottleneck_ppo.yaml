# @package _global_
env:
  num_envs: 2
  validation_cases: 2
  hold: 20
  meter: true
  reward: shaped
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.9
  gae_lambda: 0.85
  learning_rate: [1e-2, 1e-3]
  initial_std: 1
  rollout_steps: 75
  minibatch_size: 50
  epochs: 6
  hidden_sizes: [16]
  reward_scale: 0.01
train:
  steps: 3000
  checkpoint_every: 750
