# @package _global_
defaults:
  - override /algo: td3
  - override /env: pendulum

algo:
  lr: 3e-3
  gamma: 0.98
  hidden: [64, 64]
  n_step: 3
  tau: 0.02
replay:
  ratio: 128
  warmup: 400
eval:
  every: 500
run:
  target_return: -200
