# @package _global_
env:
  hold: 20
  reward: shaped
  wrappers: {normalize_observation: true}
algo:
  gamma: 0.9
  gae_lambda: 0.8
  learning_rate: [1e-3, 0]
  initial_std: 0.5
  rollout_steps: 150
  minibatch_size: 150
  epochs: 5
  hidden_sizes: [32]
  reward_scale: 0.005
train:
  steps: 7200
  checkpoint_every: 2400
