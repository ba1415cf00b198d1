# @package _global_
# Hessel et al. 2018, whose other settings are our defaults for screens. Not yet run to the end.
defaults:
  - override /algo: rainbow
  - override /env: pong

env:
  kwargs:
    repeat_action_probability: 0  # the papers came before sticky actions
  training_wrappers: [paceline.envs.wrappers:LifeEndsEpisode]
algo:
  normalize_observations: false
  normalize_rewards: false
  v_min: -10
  v_max: 10
eval:
  every: 250000
run:
  steps: 5e7
