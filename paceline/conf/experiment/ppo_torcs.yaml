# @package _global_
defaults:
  - override /algo: ppo
  - override /env: torcs

env:
  kwargs:
    action_repeat: 8
algo:
  normalize_rewards: false
  lr: 1e-3
  gamma: 0.97
  gae_lambda: 0.9
  normalize_observations: true
  initial_std: 0.6
  lr_decay_steps: 250000
actors:
  envs: 8
eval:
  every: 15000
run:
  steps: 200000
