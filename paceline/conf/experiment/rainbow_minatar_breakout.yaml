# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: minatar_breakout

algo:
  lr: 1e-3
  adam_eps: 1e-5
  noise_sigma: 0.2
  batch_size: 128
  hidden: [64]
  n_step: 4
  atoms: 21
  v_min: 0
  v_max: 10
  target_period: 50
actors:
  envs: 32
replay:
  ratio: 4
eval:
  every: 10000
  episodes: 20
run:
  steps: 2e6
  target_return: 10
