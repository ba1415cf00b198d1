# @package _global_
# Recurrent PPO on MiniGrid's memory task. It needs `pip install minigrid`.
defaults:
  - override /algo: ppo

env:
  id: minigrid:MiniGrid-MemoryS9-v0
  # The view holds category numbers and not pixels. As standardised one-hot codes, the rare cue stands out.
  wrappers:
    - minigrid.wrappers:OneHotPartialObsWrapper
    - minigrid.wrappers:ImgObsWrapper
    - gymnasium.wrappers:FlattenObservation
algo:
  recurrent: gru
  hidden: [64]
  entropy_weight: 0.03  # A policy that hurries to either exit earns 0.5, and would stop looking at the cue.
eval:
  every: 50000
  episodes: 100
run:
  steps: 3e6
  target_return: 0.9
