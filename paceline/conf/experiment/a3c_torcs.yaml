# @package _global_
defaults:
  - override /algo: a3c
  - override /env: torcs

algo:
  lr: 1e-3
  critic_lr_scale: 4
  gamma: 0.97
  batch_size: 128
  normalize_observations: true
  initial_std: 0.5
  lr_decay_steps: 500000
actors:
  envs: 8
eval:
  every: 15000
run:
  steps: 400000
