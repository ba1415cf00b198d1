# @package _global_
# Connect four by self-play, in about eight minutes of one core. This needs `pip install pettingzoo pygame-ce`.
defaults:
  - override /algo: rainbow

env:
  id: pettingzoo.classic.connect_four_v3:env
algo:
  lr: [[0, 1.5e-3], [120000, 1e-3], [220000, 1e-4]]
  gamma: 0.9
  n_step: 2
  batch_size: 128
  target_period: 100
  atoms: 11
  v_min: -1
  v_max: 1
  noisy: false
  epsilon_steps: 10000
  epsilon_end: 0.03
  beta_steps: 220000
actors:
  envs: 48
replay:
  ratio: 12
  compress: false
eval:
  every: 75000
run:
  steps: 220000
