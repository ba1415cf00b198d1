# @package _global_
# The experiment of Wagh, Duraimurugan and Gujar, for `paceline hub`.
# docs/hub.md says which settings are the paper's and which are Paceline's.
defaults:
  - override /algo: td3

env:
  id: paceline/Torcs-v0
  native_vector: false
  kwargs:
    sensors: [angle, trackPos]
    control: steer
    reward: centered
    start: random
    time_limit: 10
algo:
  normalize_observations: false
  normalize_rewards: false
  lr: 1e-3
  gamma: 0.9
  batch_size: 64
  hidden: [32, 32]
  exploration_noise: 0
  random_action_probability: 0.1
learner:
  group: 1
replay:
  ratio: 64
  warmup: 200
  capacity: 5000
run:
  episodes: 250
