# @package _global_
# Data-efficient Rainbow (van Hasselt et al. 2019).
defaults:
  - override /algo: rainbow

env:
  id: ALE/KungFuMaster-v5
  kwargs:
    repeat_action_probability: 0  # Sticky actions are off, because the paper predates them.
  training_wrappers: [paceline.envs.wrappers:LifeEndsEpisode]
algo:
  normalize_observations: false
  normalize_rewards: false
  lr: 1e-4
  convolutions: [[32, 5, 5], [64, 5, 5]]
  hidden: [256]
  n_step: 20
  noise_sigma: 0.1
  v_min: -10
  v_max: 10
  beta_steps: 100000
  target_period: 2000
actors:
  envs: 1
replay:
  ratio: 32
  capacity: 100000
  warmup: 1600
eval:
  every: 20000
run:
  steps: 100000
