# @package _global_
env:
  formulation: families
  survey_budget: 600_000
  num_envs: 512
  replay_missed: 0.6
algo:
  gamma: 0.93
  gae_lambda: 0.8
  learning_rate: [5e-3, 0]
  entropy_coefficient: 0
  initial_std: 0.25
  rollout_steps: 8
  minibatch_size: 1024
  epochs: 4
  hidden_sizes: [64, 64]
  activation: silu
  reward_scale: 0.3
train:
  steps: 921_600
  checkpoint_every: 307_200
