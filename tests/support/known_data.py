"""Small environments and controllers for the tests of recorded data."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.support.known_answers import Sign

HERE = "tests.support.known_data"


class Signalled(Sign):
    """Sends its process a signal in its fourth episode, and then hangs."""

    episodes = 0

    def __init__(self, name):
        super().__init__()
        self.number = signal.Signals[name]

    def reset(self, **kwargs):
        self.episodes += 1
        if self.episodes == 4:
            os.kill(os.getpid(), self.number)
            time.sleep(600)
        return super().reset(**kwargs)


class Keyed(gym.Env):
    """Pays 1 for repeating the first part of the observation. Each later part adds its position to it."""

    KEYS = {"numbers": [3, 1], "paths": ["arm/angle", "arm", "/", ".", ""], "alike": [1, "1"]}  # noqa: RUF012

    def __init__(self, keys):
        self.keys = self.KEYS[keys]
        self.observation_space = spaces.Dict([(key, spaces.Box(0, 9, (1,))) for key in self.keys])
        self.action_space = spaces.Dict({self.keys[0]: spaces.Discrete(2)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = self.np_random.integers(2)
        self.seen = {key: np.float32([self.bit + position]) for position, key in enumerate(self.keys)}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action[self.keys[0]] == self.bit), True, False, {}


def repeat_first(observation):
    key = next(iter(observation))
    return {key: int(observation[key][0])}


class Boxed(gym.Env):
    """Only its spaces matter."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape, high=255, dtype="uint8"):
        self.observation_space = spaces.Box(0, high, tuple(shape), np.dtype(dtype))


class MaskInInfo(Sign):
    """Allows only the right answer."""

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"action_mask": np.eye(2, dtype=np.int8)[self.up]}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.eye(2, dtype=np.int8)[self.up]}
