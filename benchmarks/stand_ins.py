"""Random data in the shapes of environments that may not be installed. An update costs the same on it."""

from typing import Any

import gymnasium as gym
import numpy as np

FRAMES, EPISODE_STEPS = 64, 1000


class _RandomData(gym.Env):
    def __init__(self, frames: np.ndarray) -> None:
        self._frames, self._steps = frames, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._steps = 0
        return self._frames[0], {}

    def step(self, action: Any) -> Any:
        self._steps += 1
        frame = self._frames[self.np_random.integers(FRAMES)]
        return frame, self.np_random.normal(), False, self._steps == EPISODE_STEPS, {}


class CheetahShapes(_RandomData):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (17,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (6,), np.float32)

    def __init__(self) -> None:
        super().__init__(np.random.default_rng(0).normal(size=(FRAMES, 17)).astype(np.float32))


class PongShapes(_RandomData):
    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def __init__(self) -> None:
        # Large blocks of one shade compress, as a game's screen does.
        blocks = np.random.default_rng(0).integers(256, size=(FRAMES, 7, 7), dtype=np.uint8)
        super().__init__(blocks.repeat(12, 1).repeat(12, 2))
