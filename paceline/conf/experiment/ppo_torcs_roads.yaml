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
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, rivals]
    reward: racing
    laps: null
    time_limit: 120
algo:
  normalize_observations: false
  normalize_rewards: false
  hidden: [192, 192]
  lr: [[2e6, 4e-4], [6e6, 5e-5]]
  critic_lr_scale: 2
  gamma: 0.985
  gae_lambda: 0.9
  initial_std: 0.5
  entropy_weight: 0
  batch_size: 4096
  minibatches: 8
  epochs: 8
actors:
  envs: 8
eval:
  every: 500000
  episodes: 20
run:
  steps: 6e6
