# @package _global_
# Ape-X DQN (Horgan et al. 2018) on Atari. Adam replaces the paper's RMSProp, and each actor steps four of the
# paper's 360 environments. Its score is not measured.
defaults:
  - override /algo: rainbow
  - override /env: pong

env:
  kwargs:
    repeat_action_probability: 0  # Sticky actions are off, because the paper predates them.
  training_wrappers: [paceline.envs.wrappers:LifeEndsEpisode]
algo:
  normalize_observations: false
  normalize_rewards: false
  categorical: false
  noisy: false
  actor_epsilons: true
  actor_priorities: true
  adam_eps: 3e-6  # A larger epsilon stalls the advantage layer, as apex_pong.yaml explains.
  batch_size: 512
  priority_exponent: 0.6
  beta_steps: 1e15  # The schedule is so long that β stays at 0.4.
  target_period: 2500
  max_grad_norm: 40
actors:
  count: 90
  envs: 4
  rollout: 50
replay:
  shards: 8
  capacity: 2e6
  warmup: 50000
  ratio: null
learner:
  group: 2
eval:
  every: 5e6
run:
  steps: null
  seconds: 432000
