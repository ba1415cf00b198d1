# @package _global_
defaults:
  - override /algo: td3
  - override /env: torcs

env:
  kwargs:
    action_repeat: 8
algo:
  lr: 1e-3
  gamma: 0.97
  batch_size: 256
  hidden: [128, 128]
  normalize_observations: true
  n_step: 3
  tau: 0.02
  exploration_noise: 0.15
  random_action_probability: 0.1
actors:
  envs: 4
replay:
  ratio: 28
  warmup: 4000
eval:
  every: 10000
run:
  steps: 120000
