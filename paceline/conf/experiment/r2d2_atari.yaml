# @package _global_
# R2D2, with the settings of Kapturowski et al. 2019. It needs a cluster and a GPU.
defaults:
  - override /algo: rainbow
  - override /env: pong

env:
  clip_rewards: false
  kwargs:
    repeat_action_probability: 0  # Sticky actions are off, as they are in the paper.
algo:
  normalize_observations: false
  normalize_rewards: false
  recurrent: lstm
  memory_width: 512
  sequence_length: 80
  burn_in: 40
  batch_size: 5120  # This is 64 sequences.
  hidden: [512]
  categorical: false
  value_rescaling: true
  noisy: false
  actor_epsilons: true
  actor_priorities: true
  gamma: 0.997
  n_step: 5
  lr: 1e-4
  adam_eps: 1e-3
  max_grad_norm: 40
  target_period: 2500
  priority_exponent: 0.9
  beta_start: 0.6
  beta_steps: 1e15  # β stays at 0.6.
actors:
  count: 256
  envs: 1
  rollout: 40
learner:
  group: 1
replay:
  shards: 8
  capacity: 4e6
  warmup: 50000
  ratio: null
eval:
  every: 1e7
run:
  steps: 2.5e9
