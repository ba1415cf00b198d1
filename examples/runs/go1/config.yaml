# The settings of this Paceline run, with every default filled in.
algo:
  name: ppo
  lr:
  - - 0
    - 0.0005
  - - 3000000.0
    - 0.0002
  - - 11000000.0
    - 1.0e-05
  - - 11200000.0
    - 0.00013
  - - 19250000.0
    - 2.0e-06
  gamma:
  - - 800000.0
    - 0.97
  - - 1400000.0
    - 0.99
  - - 2400000.0
    - 0.995
  batch_size: 4096
  hidden:
  - 128
  - 128
  convolutions: null
  encoder: null
  encoder_kwargs: {}
  normalize_observations: true
  normalize_images: true
  precise_observations: false
  mask_actions: true
  critic_only:
  - privileged_state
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
  entropy_weight: 0.005
  critic_lr_scale: 2.0
  value_weight: 0.5
  normalize_advantages: true
  initial_std: 0.3
  max_grad_norm: 1.0
  lr_decay_steps: null
  central_critic: false
  bounded_critic: true
  share_encoder: true
  clip: 0.2
  epochs: 5
  minibatches: 8
  max_lag: 0
  target_kl: null
  desired_kl: null
env:
  id: EnvPool/Go1JoystickFlatTerrain-v1
  kwargs:
    tracking_lin_vel_scale: 6.0
    tracking_ang_vel_scale: 3.0
    tracking_sigma: 0.5
    orientation_scale: -10.0
    sim_dt: 0.00666
  eval_kwargs:
    tracking_lin_vel_scale: 1.0
    tracking_ang_vel_scale: 0.5
    tracking_sigma: 0.25
    orientation_scale: -5.0
    sim_dt: 0.004
  wrappers: []
  training_wrappers: []
  action_bound: null
  frame_stack: 1
  clip_rewards: false
  native_vector: true
  curriculum: {}
  randomize: {}
  totals:
  - reward_tracking_lin_vel
  - reward_tracking_ang_vel
  leave_out: []
  allow_running_statistics: false
actors:
  count: 1
  envs: 64
  rollout: 64
  colocate: false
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
  compile: false
  bf16: false
runtime:
  name: ray
  address: null
  wait: 60.0
  timeout: 120.0
  max_restarts: 30
  jobs: 4
run:
  dir: examples/runs/go1
  steps: 19250000
  seconds: null
  episodes: null
  updates: null
  target_return: null
  resume: true
  init_from: null
  init_latest: false
  tensorboard: false
eval:
  every: 19250000
  episodes: 10
  max_steps: 10000
  stochastic: false
  best_by: return
checkpoint:
  seconds: 120.0
  replay: true
  keep: 3
wandb:
  mode: auto
  project: null
  entity: null
  group: null
  video: false
  artifact: false
seed: 0
