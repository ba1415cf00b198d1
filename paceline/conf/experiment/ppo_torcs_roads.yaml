# @package _global_
# One driver for every road. It never sees alpine-1, e-track-4, g-track-1, g-track-2, ole-road-1 or ruudskogen.
defaults:
  - override /algo: ppo
  - override /env: torcs

env:
  kwargs:
    track: [aalborg, alpine-2, brondehach, corkscrew, e-track-1, e-track-2, e-track-3, e-track-6, eroad, forza,
            g-track-3, spring, street-1, wheel-1, wheel-2]
    # `rivals` reads zeros here. It is observed so that a run with opponents can start from these weights.
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, line, rivals]
    reward: racing
    fuel: 50  # This lasts three laps of the longest track. Robots also fill up for the race alone.
    laps: null
    time_limit: 120
algo:
  normalize_observations: false
  normalize_rewards: false
  hidden: [192, 192]
  lr: [[5e5, 5e-4], [6e6, 1e-5]]
  critic_lr_scale: 2
  gamma: 0.985
  gae_lambda: 0.9
  initial_std: 0.5
  entropy_weight: 0.015
  batch_size: 4096
  minibatches: 4
  epochs: 5
actors:
  envs: 16
eval:
  every: 1000000
  episodes: 15
run:
  steps: 6e6
