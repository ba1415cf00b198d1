# @package _global_
# Overtaking from the back of the grid. Start it from a ppo_torcs_roads run, with run.init_from.
defaults:
  - ppo_torcs_roads
  - _self_

env:
  kwargs:
    track: [TRACKS]
    opponents: 5
    start: standing
    time_limit: 60
  eval_kwargs:
    laps: 3
    time_limit: null
algo:
  lr: 2e-4
  lr_decay_steps: 600000
  batch_size: 2048
actors:
  envs: 4
eval:
  every: 100000
  episodes: 10
run:
  steps: 6e5
