# @package _global_
# Ape-X DQN (Horgan et al. 2018) at a size that two CPU cores can train. Frames have half the usual width,
# and the network of Mnih et al. 2013 is scaled down to match.
defaults:
  - override /algo: rainbow
  - override /env: pong

env:
  kwargs:
    repeat_action_probability: 0  # Sticky actions are off, because the paper predates them.
  wrappers:
    - name: gymnasium.wrappers:ResizeObservation
      shape: {$tuple: [42, 42]}
algo:
  normalize_observations: false
  normalize_rewards: false
  categorical: false
  noisy: false
  actor_epsilons: true
  actor_priorities: true
  convolutions: [[16, 4, 2], [32, 4, 2]]
  hidden: [128]
  lr: 2e-4
  # Under this loss, Rainbow's epsilon of 1.5e-4 is 30 times the advantage layer's gradients, and stalls it.
  adam_eps: 3e-6
  batch_size: 64
  priority_exponent: 0.6
  beta_steps: 1e15  # The schedule is so long that β stays at 0.4.
  target_period: 250
actors:
  count: 8
  envs: 8
  rollout: 32
replay:
  shards: 2
  capacity: 200000
  warmup: 10000
  ratio: 8
checkpoint:
  replay: true
eval:
  every: 200000
run:
  steps: 3e6
  target_return: 18
