# @package _global_
# Only noise that keeps its direction for a while rocks the car up to the goal. Much more
# of it would also free a policy that stalls on the slope, which then never learns not to.
env:
  num_envs: 8
  wrappers:
    normalize_observation: true
algo:
  hidden_sizes: [64, 64]
  gamma: 0.995
  learning_rate: [0.002, 0]
  batch_size: 256
  learning_starts: 4000
  rollout_steps: 8
  updates_per_step: 0.25
  tau: 0.02
  initial_temperature: 0.1
  learn_temperature: false
  action_noise: ou
  noise_sigma: 0.12
  noise_theta: 0.05
train:
  steps: 49_984
