# @package _global_
defaults:
  - override /algo: a3c
  - override /env: cartpole

eval:
  every: 10000
run:
  target_return: 475
