# @package _global_
env:
  hold: 10
  reward: shaped
  stagger: true
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.95
  gae_lambda: 0.9
  learning_rate: [3e-3, 0]
  initial_std: 0.3
  rollout_steps: 64
  minibatch_size: 2048
  epochs: 4
  hidden_sizes: [64, 64]
  reward_scale: 0.01
train:
  steps: 819_200
  checkpoint_every: 163_840
