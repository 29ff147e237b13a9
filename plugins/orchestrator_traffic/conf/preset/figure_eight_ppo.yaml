# @package _global_
env:
  hold: 10
  reward: shaped
  stagger: true
  validation_cases: 16
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.99
  gae_lambda: 0.97
  learning_rate: [3e-3, 0]
  initial_std: 0.7
  rollout_steps: 50
  minibatch_size: 1600
  epochs: 4
  reward_scale: 0.01
train:
  steps: 1_536_000
  checkpoint_every: 153_600
