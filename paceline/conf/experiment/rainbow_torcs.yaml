# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: torcs

env:
  kwargs:
    control: discrete
    action_repeat: 8
algo:
  gamma: 0.97
  normalize_observations: true
  n_step: 5
  atoms: 21
  v_min: 0
  v_max: 30
  target_period: 50
  # This preset explores as Ape-X does, so that the car keeps trying the brakes.
  noisy: false
  actor_epsilons: true
actors:
  envs: 4
replay:
  growth: 1
  ratio: 12
  warmup: 4000
eval:
  every: 10000
run:
  steps: 100000
