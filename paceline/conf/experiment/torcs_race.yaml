# What a racer changes in experiment=ppo_torcs_roads. It trains among ghosts, and is evaluated against robots.
env:
  id: benchmarks.torcs_racer.practice:Practice-v0
  native_vector: true
  kwargs:
    track: [corkscrew, e-track-3, wheel-1]
    sensors: [angle, trackPos, speedX, speedY, speedZ, yawRate, rpm, gear, lastSteer, wheelSlip, road, line, rivals, lanes]
    time_limit: 30  # Any longer, and the cars that share a track would catch each other.
    ghosts:
      recordings: ${run.init_from}
      touch_costs: [0, 1.1]
      ramp_steps: 4000000
  eval_kwargs:
    opponents: 5
algo:
  lr: [[0, 1e-4], [5e4, 4e-4], [1e7, 3e-4], [2e7, 5e-6]]
  gamma: 0.99
  gae_lambda: 0.93
  entropy_weight: 0.004
  batch_size: 8192
  minibatches: 8
  epochs: 4
actors:
  count: 1
run:
  steps: 2e7
