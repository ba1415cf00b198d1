# @package _global_
defaults:
  - override /algo: ppo
  - override /env: lunarlander

algo:
  normalize_rewards: false
  lr: 1e-3
  gamma: 0.997
  gae_lambda: 0.96
  normalize_observations: true
eval:
  every: 20000
run:
  target_return: 200
