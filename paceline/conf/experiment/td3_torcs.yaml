# @package _global_
defaults:
  - override /algo: td3
  - override /env: torcs

algo:
  normalize_rewards: false
  lr: 1e-3
  gamma: 0.98
  batch_size: 256
  hidden: [128, 128]
  normalize_observations: true
  n_step: 3
  tau: 0.02
  exploration_noise: 0.2
actors:
  envs: 4
replay:
  ratio: 24
  warmup: 4000
eval:
  every: 10000
run:
  steps: 200000
