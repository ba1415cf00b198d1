# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: minatar_breakout

eval:
  every: 10000
  episodes: 20
run:
  steps: 1e6
  target_return: 10
