# @package _global_
# A racer that starts last behind five robots. It trains among ghosts, and is evaluated against the robots.
# It has the roads of ppo_torcs_roads, and so never sees the same six.
defaults:
  - ppo_torcs_roads

env:
  kwargs:
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, line, edges,
              rivals, lanes, openings]
    mirror: true
    ghosts: 3
    reward: recovering
    run_off: 3
    time_limit: 60
  eval_kwargs:
    ghosts: 0
    opponents: 5
algo:
  normalize_rewards: true
  hidden: [256, 192]
  activation: elu
  precise_observations: false
  lr: [[0, 6e-4], [6e6, 3.5e-4], [12e6, 5e-6]]
  gamma: [[5e5, 0.97], [2e6, 0.99]]
  gae_lambda: 0.9
  entropy_weight: [[0, 0.012], [4e6, 0.008], [12e6, 0.004]]
  batch_size: 8192
  minibatches: 8
  epochs: 4
actors:
  count: 1
  envs: 64
  timeout: 900  # An actor records each race of the robots when it first needs it.
learner:
  compile: false
eval:
  every: 12e6  # A few races cannot tell which weights touch least, so the last are the only candidate.
run:
  steps: 12e6
