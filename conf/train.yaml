# The keys and their defaults are the dataclasses that these files name in `_target_`.
defaults:
  - _self_
  - backend: sb3
  - algo: ppo
  - simulator: null # before `env`, which may choose one
  - env: cartpole
  - optional preset: ${env}_${algo}
  - override hydra/launcher: processes
  - override hydra/sweeper: grid
