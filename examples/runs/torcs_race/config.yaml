# The settings of this Paceline run, with every default filled in.
algo:
  name: ppo
  lr:
  - - 0
    - 0.0006
  - - 5000000.0
    - 0.00035
  - - 10000000.0
    - 5.0e-06
  gamma:
  - - 500000.0
    - 0.97
  - - 2000000.0
    - 0.99
  batch_size: 8192
  hidden:
  - 256
  - 192
  convolutions: null
  encoder: null
  encoder_kwargs: {}
  normalize_observations: false
  normalize_images: true
  precise_observations: false
  mask_actions: true
  critic_only: []
  picks: null
  item_width: 32
  item_layers: null
  item_heads: 0
  policies: {}
  self_play: false
  opponents: null
  limits: {}
  recurrent: null
  memory_width: null
  sequence_length: null
  burn_in: null
  normalize_rewards: true
  activation: elu
  estimator: gae
  gae_lambda: 0.9
  entropy_weight:
  - - 0
    - 0.012
  - - 4000000.0
    - 0.008
  - - 10000000.0
    - 0.003
  critic_lr_scale: 2.0
  value_weight: 0.5
  normalize_advantages: true
  initial_std: 0.5
  max_grad_norm: 1.0
  lr_decay_steps: null
  central_critic: false
  bounded_critic: true
  share_encoder: true
  clip: 0.2
  epochs: 4
  minibatches: 8
  max_lag: 0
  target_kl: null
  desired_kl: null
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
    - line
    - edges
    - rivals
    - lanes
    - openings
    mirror: true
    reward: sparing
    run_off: 3
    fuel: 50
    laps: null
    time_limit: 60
    ghosts: 3
  eval_kwargs:
    ghosts: 0
    opponents: 5
  wrappers: []
  training_wrappers: []
  action_bound: null
  frame_stack: 1
  clip_rewards: false
  native_vector: true
  curriculum: {}
  randomize: {}
  totals:
  - cost
  leave_out: []
  allow_running_statistics: false
actors:
  count: 1
  envs: 64
  rollout: 128
  colocate: false
  timeout: 900.0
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
  hindsight: false
data:
  path: null
  share: 0.5
learner:
  count: 1
  device: auto
  group: 1
  threads: 1
  graph: null
  compile: false
  bf16: false
runtime:
  name: inline
  address: null
  wait: 60.0
  timeout: 120.0
  max_restarts: 30
  jobs: 4
run:
  dir: examples/runs/torcs_race
  steps: 10000000
  seconds: null
  episodes: null
  updates: null
  target_return: null
  resume: false
  init_from: null
  init_latest: false
  tensorboard: false
eval:
  every: 10000000
  episodes: 15
  max_steps: 100000
  stochastic: false
  best_by: return
checkpoint:
  seconds: 120.0
  replay: true
  keep: 3
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  video: false
  artifact: false
seed: 0
