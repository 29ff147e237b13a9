# @package _global_
defaults:
  - override /env: gym
  - override /algo: sac

env:
  id: Pendulum-v1
tags:
  study: swing
