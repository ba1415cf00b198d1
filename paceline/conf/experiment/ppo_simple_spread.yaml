# @package _global_
# Three agents cover three landmarks, with one policy and a centralised critic. This needs `pip install mpe2`.
defaults:
  - override /algo: ppo

env:
  id: mpe2.simple_spread_v4:parallel_env
algo:
  central_critic: true
  hidden: [128, 128]
  activation: tanh
  lr: [[0, 1e-3], [2e6, 1e-4]]
  critic_lr_scale: 2
  gamma: 0.9
  gae_lambda: 0.8
  epochs: 8
  entropy_weight: 0.005
  batch_size: 2400
actors:
  envs: 16
  rollout: 25
eval:
  every: 100000
  episodes: 100
run:
  steps: 2e6
  target_return: -15
