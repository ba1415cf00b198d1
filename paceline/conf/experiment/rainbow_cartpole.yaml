# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: cartpole

algo:
  hidden: [64, 64]
  n_step: 10
  normalize_observations: true
eval:
  every: 2500
run:
  target_return: 475
