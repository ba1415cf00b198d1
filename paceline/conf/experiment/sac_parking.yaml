# @package _global_
# Parks a car in any bay, with hindsight replay. This needs `pip install highway-env`.
defaults:
  - override /algo: sac

env:
  id: highway_env:parking-v0
  training_wrappers: [{name: "gymnasium.wrappers:TimeLimit", max_episode_steps: 60}]
algo:
  hidden: [128, 128]
  lr: 1.5e-3
  gamma: 0.96
  tau: 0.01
  n_step: 2
  batch_size: 256
replay:
  hindsight: true
  ratio: 256
  warmup: 1500
eval:
  every: 10000
  episodes: 20
  max_steps: 100
run:
  steps: 60000
  target_return: -10
