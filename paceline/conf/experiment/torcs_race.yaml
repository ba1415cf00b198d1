# @package _global_
# A racer that starts last behind five robots. It trains among ghosts, and is evaluated against the robots.
defaults:
  - ppo_torcs_roads

env:
  kwargs:
    track: [corkscrew, e-track-3, wheel-1]
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, line, rivals, lanes]
    time_limit: 30
  eval_kwargs:
    opponents: 5
  training_wrappers: [paceline.envs.torcs.ghosts:AmongGhosts]
  curriculum:
    touch_cost: [[4e6, 0.0], [8e6, 1.1]]  # The car learns to drive before a touch costs anything.
algo:
  lr: [[5e5, 5e-4], [1.4e7, 3e-4], [2.4e7, 5e-6]]
  gamma: 0.99
  gae_lambda: 0.93
  entropy_weight: 0.004
  batch_size: 8192
  minibatches: 8
  epochs: 4
actors:
  timeout: 300  # An actor records each race of the robots when it first needs it.
run:
  steps: 2.4e7
