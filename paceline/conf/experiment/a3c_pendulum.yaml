# @package _global_
defaults:
  - override /algo: a3c
  - override /env: pendulum

algo:
  gamma: 0.97
run:
  target_return: -300
