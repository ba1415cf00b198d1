"""Environments that take wall-clock time, as a real simulator does, without using a core for it."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class PacedCartPole(CartPoleEnv):
    def __init__(self, delay: float = 0.0, slow_seeds: Sequence[int] = ()) -> None:
        """An environment that begins with one of the `slow_seeds` takes ten times as long."""
        super().__init__()
        self._delay, self._slow_seeds = delay, slow_seeds

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._delay *= 10 if seed in self._slow_seeds else 1
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if self._delay:
            time.sleep(self._delay)
        return super().step(action)


class PacedNoise(PacedCartPole):
    """Shows frames of 100 kB that do not compress, so that a few fill gigabytes."""

    def __init__(self, delay: float = 0.0) -> None:
        super().__init__(delay)
        self.observation_space = gym.spaces.Box(0, 255, (320, 320), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed, options=options)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> Any:
        return np.frombuffer(self.np_random.bytes(320 * 320), np.uint8).reshape(320, 320), *super().step(
            action
        )[1:]


gym.register("PacedCartPole-v1", f"{__name__}:PacedCartPole", max_episode_steps=500)
