# @package _global_
# One driver for every road. It never sees alpine-1, e-track-4, g-track-1, g-track-2, ole-road-1 or ruudskogen.
defaults:
  - override /algo: ppo
  - override /env: torcs

env:
  kwargs:
    track: [aalborg, alpine-2, brondehach, corkscrew, e-track-1, e-track-2, e-track-3, e-track-6, eroad, forza,
            g-track-3, spring, street-1, wheel-1, wheel-2]
    # The last three read zeros here. They are observed so that a run in traffic can start from these weights.
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, line, edges,
              rivals, lanes, openings]
    mirror: true
    reward: recovering
    run_off: 3
    fuel: 50  # This lasts three laps of the longest track. Robots also fill up for the race alone.
    laps: null
    time_limit: 60
algo:
  normalize_observations: false
  precise_observations: false
  hidden: [256, 192]
  activation: elu
  lr: [[0, 6e-4], [2e6, 3.5e-4], [4e6, 5e-6]]
  critic_lr_scale: 2
  gamma: [[5e5, 0.97], [2e6, 0.99]]
  gae_lambda: 0.9
  initial_std: 0.5
  entropy_weight: [[0, 0.012], [4e6, 0.008]]
  batch_size: 8192
  minibatches: 8
  epochs: 4
actors:
  count: 1  # Its simulator processes use every core.
  envs: 64
learner:
  compile: false
eval:
  every: ${run.steps}  # A few episodes cannot show rare mistakes, so the last weights are the only candidate.
  episodes: 15
run:
  steps: 4e6
