# @package _global_
# A racer that starts last behind five robots. It trains among ghosts, and is evaluated against the robots.
# It has the roads of ppo_torcs_roads, and so never sees the same six.
defaults:
  - ppo_torcs_roads

env:
  kwargs:
    ghosts: 3
    reward: sparing
  eval_kwargs:
    ghosts: 0
    opponents: 5
algo:
  lr: [[0, 6e-4], [5e6, 3.5e-4], [1e7, 5e-6]]
  entropy_weight: [[0, 0.012], [4e6, 0.008], [1e7, 0.003]]
actors:
  timeout: 900  # An actor records each race of the robots when it first needs it.
run:
  steps: 1e7
