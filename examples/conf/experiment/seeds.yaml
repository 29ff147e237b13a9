# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1
