# @package _global_
# PPO on the travelling salesman with 20 cities. It needs the `envpool` extra.
defaults:
  - override /algo: ppo

env:
  id: EnvPool/TSP-v1
  wrappers: [paceline.envs.tours:CitiesAhead]
algo:
  picks: cities
  item_layers: 2
  hidden: [64, 32]
  lr: 2e-3
  lr_decay_steps: 300000
  critic_lr_scale: 1
  gamma: 0.995
  gae_lambda: 0.8
  epochs: 2
  value_weight: 20  # A tour is far shorter than the horizon, so values are small in the unit of rewards.
actors:
  count: 1
  envs: 64
eval:
  every: 100000
  episodes: 100
run:
  steps: 300000
