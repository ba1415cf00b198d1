"""CartPole that takes wall-clock time, as a real simulator does, without using a core for it."""

import time
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class PacedCartPole(CartPoleEnv):
    def __init__(self, delay: float = 0.0) -> None:
        super().__init__()
        self._delay = delay

    def step(self, action: Any) -> Any:
        if self._delay:
            time.sleep(self._delay)
        return super().step(action)


gym.register("PacedCartPole-v1", f"{__name__}:PacedCartPole", max_episode_steps=500)
