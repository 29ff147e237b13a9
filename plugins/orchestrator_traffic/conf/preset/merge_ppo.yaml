# @package _global_
env:
  hold: 5
  zones: 3
  reward: shaped
  stagger: true
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.93
  learning_rate: [3e-3, 0]
  initial_std: 1
  rollout_steps: 30
  minibatch_size: 960
  epochs: 4
  hidden_sizes: [32, 32]
  reward_scale: 0.02
train:
  steps: 512_000
  checkpoint_every: 51_200
