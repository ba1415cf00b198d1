# @package _global_
# Recurrent PPO on MiniGrid's memory task. It needs `pip install minigrid`.
defaults:
  - override /algo: ppo

env:
  id: minigrid:MiniGrid-MemoryS9-v0
  # The view holds small category numbers and not pixels, so it is standardised as a vector.
  wrappers: [minigrid.wrappers:ImgObsWrapper, gymnasium.wrappers:FlattenObservation]
algo:
  recurrent: gru
  memory_width: 128
  hidden: [64]
eval:
  every: 50000
  episodes: 100
run:
  steps: 3e6
  target_return: 0.9
