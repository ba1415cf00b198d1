"""Environments whose every observation says where it came from."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from paceline.envs.vector import LoopedEnvs, NativeEnvs

VECTOR_KINDS = ["looped", "NextStep", "SameStep", "Disabled"]


def vectorize(envs, kind="looped"):
    if kind == "looped":
        return LoopedEnvs(envs)
    return NativeEnvs(SyncVectorEnv([lambda e=e: e for e in envs], autoreset_mode=AutoresetMode(kind)))


class Counting(gym.Env):
    """Observes `base + 10 * episode + step`, or NaN for the values in `nan_observations`."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, length, terminates=False, base=0, reward=1.0, nan_observations=(), nan_rewards=()):
        self.length, self.terminates, self.base, self.reward = length, terminates, base, reward
        self.nan_observations, self.nan_rewards = nan_observations, nan_rewards
        self.episode = -1

    @property
    def count(self):
        return self.base + 10 * self.episode + self.steps

    def observe(self):
        return np.array([np.nan if self.count in self.nan_observations else self.count], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.length
        reward = np.nan if self.count in self.nan_rewards else self.reward
        info = {"episode_stats": {"last": self.count}} if ended else {}
        return self.observe(), reward, ended and self.terminates, ended and not self.terminates, info


class ReusingOneArray(Counting):
    def observe(self):
        array = self.__dict__.setdefault("array", np.zeros(1, np.float32))
        array[:] = self.count
        return array


class Recorded(gym.Env):
    """Random rewards, endings and NaN rewards, logged as stretches that no return or stack may leave."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)

    def __init__(self, base, end_chance, nan_chance):
        self.count, self.end_chance, self.nan_chance = base, end_chance, nan_chance
        self.stretches = []

    def begin_stretch(self):
        self.stretches.append({"frames": [self.count], "actions": [], "rewards": [], "end": None})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count += 1
        self.begin_stretch()
        return np.array([self.count], np.float32), {}

    def step(self, action):
        self.count += 1
        stretch, observation = self.stretches[-1], np.array([self.count], np.float32)
        if self.np_random.random() < self.nan_chance:
            stretch["end"] = "nan"
            self.begin_stretch()
            return observation, np.nan, False, False, {}
        reward = float(self.np_random.integers(-4, 5))
        terminated, truncated = (self.np_random.random(2) < self.end_chance).tolist()
        stretch["frames"].append(self.count)
        stretch["actions"].append(int(action))
        stretch["rewards"].append(reward)
        stretch["end"] = "terminated" if terminated else "truncated" if truncated else None
        return observation, reward, terminated, truncated, {}


class Stripe(gym.Env):
    """Pays for naming the half of the picture that a bright row is in. Stored fixtures depend on it."""

    observation_space = gym.spaces.Box(0, 255, (32, 32), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.row, picture = self.np_random.integers(32), np.zeros((32, 32), np.uint8)
        picture[self.row] = 255
        return picture

    def step(self, action):
        self.steps += 1
        reward = float(action == self.row // 16)
        return self.draw(), reward, self.steps == 10, False, {}
