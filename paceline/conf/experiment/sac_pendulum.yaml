# @package _global_
defaults:
  - override /algo: sac
  - override /env: pendulum

algo:
  lr: 2e-3
  gamma: 0.98
  n_step: 3
  tau: 0.02
replay:
  ratio: 64
eval:
  every: 1000
run:
  target_return: -200
