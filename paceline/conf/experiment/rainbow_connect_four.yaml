# @package _global_
# Connect four by self-play, in about ten minutes of one core. This needs `pip install pettingzoo pygame-ce`.
defaults:
  - override /algo: rainbow

env:
  id: pettingzoo.classic.connect_four_v3:env
algo:
  encoder: paceline.learners.common.line_encoder:LineEncoder
  hidden: [128]
  lr: [[0, 1e-3], [1e5, 1e-3], [4e5, 3e-5]]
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
  beta_steps: 400000
actors:
  envs: 48
replay:
  ratio: 10
  compress: false
learner:
  graph: true
eval:
  every: 1e5
run:
  steps: 4e5
