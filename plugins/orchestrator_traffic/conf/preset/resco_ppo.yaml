# @package _global_
defaults: [sumo_network_ppo, resco, _self_]

env:
  validation_cases: 8
algo:
  gamma: 0.85
  gae_lambda: 0.6
  rollout_steps: 180
train:
  steps: 21_600
  checkpoint_every: 7200
