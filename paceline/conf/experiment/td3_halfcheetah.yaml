# @package _global_
# TD3 on HalfCheetah, with the settings of Fujimoto et al. 2018.
defaults:
  - override /algo: td3
  - override /env: halfcheetah

algo:
  normalize_observations: false
  normalize_rewards: false
  saturation_weight: 0
  lr: 1e-3
  batch_size: 100
  hidden: [400, 300]
actors:
  envs: 4
learner:
  group: 64
replay:
  ratio: 100
  warmup: 10000
eval:
  every: 10000
run:
  steps: 1e6
