# @package _global_
env:
  hold: 5
  reward: shaped
  stagger: true
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.93
  learning_rate: [3e-3, 0]
  initial_std: 0.3
  rollout_steps: 30
  minibatch_size: 960
  epochs: 4
  hidden_sizes: [32, 32]
  reward_scale: 0.02
train:
  steps: 768_000
  checkpoint_every: 76_800
