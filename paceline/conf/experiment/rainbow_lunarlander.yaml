# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: lunarlander

algo:
  lr: 2e-3
  n_step: 14
  gamma: 0.995
  normalize_observations: true
  atoms: 21
  v_min: -120
  v_max: 200
  target_period: 8
  # This preset explores as Ape-X does. With noisy layers, the lander hovers for a long time before it finds
  # that landing pays.
  noisy: false
  actor_epsilons: true
actors:
  envs: 8
replay:
  growth: 1
  ratio: 8
eval:
  every: 5000
run:
  target_return: 200
