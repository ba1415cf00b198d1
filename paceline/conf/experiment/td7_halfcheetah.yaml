# @package _global_
# TD7 on HalfCheetah, with the settings of Fujimoto et al. 2023.
defaults:
  - override /algo: td7
  - override /env: halfcheetah

algo:
  normalize_observations: false
  normalize_rewards: false
  saturation_weight: 0
  lr: 3e-4
  batch_size: 256
  hidden: [256, 256]
actors:
  envs: 1
learner:
  group: 32
replay:
  ratio: 256
  warmup: 25000
eval:
  every: 10000
run:
  steps: 3e5
