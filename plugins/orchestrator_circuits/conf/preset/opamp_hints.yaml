# @package _global_
# With env=opamp algo=ppo: moves that follow a designer's hints, in place of a survey.
algo:
  gamma: 0.9
  gae_lambda: 0.9
  learning_rate: [7e-3, 0]
  entropy_coefficient: 0
  rollout_steps: 16
  minibatch_size: 1024
  epochs: 4
  hidden_sizes: [64, 64]
  activation: silu
  reward_scale: 0.1
train:
  steps: 2_457_600
  checkpoint_every: 307_200
