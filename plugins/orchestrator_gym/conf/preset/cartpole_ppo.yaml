# @package _global_
env:
  num_envs: 32
  wrappers:
    normalize_observation: true
algo:
  gamma: 0.98
  gae_lambda: 0.8
  rollout_steps: 32
  minibatch_size: 256
  epochs: 4
  learning_rate: [0.01, 0]
train:
  steps: 51_200
