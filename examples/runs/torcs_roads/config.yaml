# The settings of this Paceline run, with every default filled in.
algo:
  name: ppo
  lr: 0.0005
  gamma: 0.985
  batch_size: 4096
  hidden:
  - 192
  - 192
  convolutions: null
  encoder: null
  encoder_kwargs: {}
  normalize_observations: false
  revision: 2
  recurrent: null
  memory_width: null
  sequence_length: null
  burn_in: null
  normalize_rewards: false
  estimator: gae
  gae_lambda: 0.9
  entropy_weight: 0.0
  critic_lr_scale: 2.0
  value_weight: 0.5
  normalize_advantages: true
  initial_std: 0.5
  max_grad_norm: 1.0
  lr_decay_steps: 3000000
  clip: 0.2
  epochs: 4
  minibatches: 8
  max_lag: 0
  central_critic: false
env:
  id: paceline/Torcs-v0
  kwargs:
    track:
    - aalborg
    - alpine-2
    - brondehach
    - corkscrew
    - e-track-1
    - e-track-2
    - e-track-3
    - e-track-6
    - eroad
    - forza
    - g-track-3
    - spring
    - street-1
    - wheel-1
    - wheel-2
    start: rolling
    sensors:
    - angle
    - trackPos
    - speedX
    - speedY
    - speedZ
    - yawRate
    - rpm
    - gear
    - lastSteer
    - wheelSlip
    - road
    - rivals
    reward: racing
    laps: null
    time_limit: 120
  eval_kwargs: {}
  wrappers: []
  training_wrappers: []
  frame_stack: 1
  clip_rewards: false
  native_vector: true
actors:
  count: 2
  envs: 8
  rollout: 256
  timeout: 60.0
  cpus: 1.0
  inference: local
  servers: 1
  max_wait: 0.002
replay:
  shards: 2
  capacity: 100000
  warmup: 0
  ratio: 1.0
  growth: 1.0
  compress: false
learner:
  count: 1
  device: auto
  group: 1
  threads: 1
  graph: null
  bf16: false
runtime:
  name: inline
  address: null
  wait: 60.0
  timeout: 120.0
  max_restarts: 30
  jobs: 4
run:
  dir: examples/runs/torcs_roads
  steps: 3000000
  seconds: null
  episodes: null
  target_return: null
  resume: true
  tensorboard: false
eval:
  every: 250000
  episodes: 20
  max_steps: 100000
checkpoint:
  seconds: 120.0
  replay: false
  keep: 3
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  video: false
  artifact: false
seed: 0
