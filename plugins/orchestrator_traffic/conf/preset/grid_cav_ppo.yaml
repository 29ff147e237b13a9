# @package _global_
env:
  neighbour_weight: 0.7
algo:
  gamma: 0.97
  gae_lambda: 0.8
  learning_rate: [3e-3, 0]
  rollout_steps: 25
  minibatch_size: 1800
  epochs: 2
  hidden_sizes: [64, 64]
  activation: relu
  reward_scale: 0.1
groups:
  tl:
    centralized_critic: true
    algo: {learning_rate: [2e-3, 0]}
  cav:
    algo: {initial_std: 0.3, hidden_sizes: [32, 32], gamma: 0.99}
train:
  steps: 192_000
  checkpoint_every: 32_000
