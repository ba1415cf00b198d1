# @package _global_
defaults:
  - override /algo: rainbow
  - override /env: torcs

env:
  kwargs:
    control: discrete
algo:
  gamma: 0.97
  batch_size: 256
  normalize_observations: true
  n_step: 4
  v_min: 0
  v_max: 22
  atoms: 31
actors:
  envs: 4
replay:
  ratio: 12
  warmup: 4000
  capacity: 200000
eval:
  every: 10000
run:
  steps: 200000
