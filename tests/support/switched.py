"""Environments with which a test decides when a run fails or succeeds."""

from pathlib import Path

import gymnasium as gym
import numpy as np


class PaysOnceSwitched(gym.Env):
    """An episode of five steps returns 0 until the file `switch` exists, and 5 from then on."""

    observation_space = gym.spaces.Box(0, 5, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, switch=None):
        self._switch = switch

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._pay = 0, float(bool(self._switch) and Path(self._switch).exists())
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        return np.full(1, self._steps, np.float32), self._pay, self._steps == 5, False, {}


class Licensed(PaysOnceSwitched):
    """Its constructor raises for more than two cores in all."""

    def __init__(self, cores=1, seats=1):
        if cores * seats > 2:
            raise OSError(f"no licence for {cores * seats} cores")
        super().__init__()
