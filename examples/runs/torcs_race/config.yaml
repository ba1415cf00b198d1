# The settings of this Paceline run, with every default filled in.
algo:
  name: ppo
  lr:
  - - 0
    - 3.0e-05
  - - 50000.0
    - 0.00013
  - - 2800000.0
    - 5.0e-06
  gamma: 0.99
  batch_size: 8192
  hidden:
  - 192
  - 192
  convolutions: null
  encoder: null
  encoder_kwargs: {}
  normalize_observations: false
  revision: 2
  policies: {}
  opponents: null
  recurrent: null
  memory_width: null
  sequence_length: null
  burn_in: null
  normalize_rewards: false
  activation: null
  estimator: gae
  gae_lambda: 0.93
  entropy_weight: 0.004
  critic_lr_scale: 2.0
  value_weight: 0.5
  normalize_advantages: true
  initial_std: 0.5
  max_grad_norm: 1.0
  lr_decay_steps: null
  central_critic: false
  clip: 0.2
  epochs: 4
  minibatches: 8
  max_lag: 0
  target_kl: null
env:
  id: paceline/Torcs-v0
  kwargs:
    track:
    - corkscrew
    - e-track-3
    - wheel-1
    start: standing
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
    - rivals
    - lanes
    reward: racing
    fuel: 50
    laps: null
    time_limit: 100
    opponents: 5
  eval_kwargs: {}
  wrappers: []
  training_wrappers: []
  frame_stack: 1
  clip_rewards: false
  native_vector: true
  curriculum: {}
actors:
  count: 1
  envs: 16
  rollout: 512
  timeout: 60.0
  cpus: 0.5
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
  threads: null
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
  dir: examples/runs/torcs_race
  steps: 2800000
  seconds: null
  episodes: null
  updates: null
  target_return: null
  resume: false
  init_from: null
  tensorboard: false
eval:
  every: 200000
  episodes: 6
  max_steps: 100000
  stochastic: false
  best_by: return
checkpoint:
  seconds: 60.0
  replay: false
  keep: 3
wandb:
  mode: auto
  project: null
  entity: null
  group: null
  video: false
  artifact: false
seed: 0
