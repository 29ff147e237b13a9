# @package _global_
env:
  decision_seconds: 2
  view: movements
  view_metres: 200
  action_mask: true
  wrappers: {normalize_reward: true}
algo:
  actor: {_target_: orchestrator_traffic.PhaseScorer}
  encoder: {_target_: orchestrator_traffic.PhaseSummary}
  gamma: 0.97
  gae_lambda: 0.85
  learning_rate: [2e-3, 0]
  entropy_coefficient: 0
  rollout_steps: 256
  minibatch_size: 256
  epochs: 4
  hidden_sizes: [64, 64]
  activation: relu
train:
  steps: 61_440
  checkpoint_every: 15_360
  validate_start: true
