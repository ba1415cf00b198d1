# @package _global_
# Rainbow (Hessel et al. 2018) on Atari. The paper's other settings are Paceline's defaults for screens.
# Its score is not measured.
defaults:
  - override /algo: rainbow
  - override /env: pong

env:
  kwargs:
    repeat_action_probability: 0  # Sticky actions are off, because the paper predates them.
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
