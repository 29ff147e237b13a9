# @package _global_
env:
  hold: 10
  reward: shaped
  stagger: true
  validation_cases: 16
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: [3e-3, 0]
  initial_std: 0.4
  rollout_steps: 32
  minibatch_size: 1024
  epochs: 4
  reward_scale: 0.03
train:
  steps: 655_360
  checkpoint_every: 65_536
