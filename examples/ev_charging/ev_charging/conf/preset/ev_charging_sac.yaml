# @package _global_
env:
  num_envs: 32
  wrappers:
    normalize_observation: true
    frame_stack: 5
algo:
  hidden_sizes: [256, 256, 256]
  activation: leaky_relu
  action_noise: ou
  learning_rate: [0.001, 0]
  gamma: 0.9
  tau: 0.02
  initial_temperature: 0.2
  learning_starts: 4000
  updates_per_step: 0.0625
train:
  steps: 36_000
