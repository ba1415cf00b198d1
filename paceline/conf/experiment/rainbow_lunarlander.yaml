# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: lunarlander

algo:
  n_step: 6
  gamma: 0.995
  normalize_observations: true
  atoms: 41
  v_min: -200
  v_max: 200
  target_period: 25
actors:
  envs: 8
replay:
  ratio: 12
eval:
  every: 5000
run:
  target_return: 200
