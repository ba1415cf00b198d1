# @package _global_
defaults:
  - override /algo: a3c
  - override /env: torcs

env:
  kwargs:
    action_repeat: 8
algo:
  normalize_rewards: false
  lr: 1e-3
  critic_lr_scale: 4
  gamma: 0.97
  batch_size: 128
  normalize_observations: true
  initial_std: 0.6
  lr_decay_steps: 350000
actors:
  envs: 8
eval:
  every: 15000
run:
  steps: 300000
