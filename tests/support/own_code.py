"""What a user might bring: environments with awkward spaces, and wrappers."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

ACTIONS = {
    "discrete": Discrete(4, start=-1),
    "multi": MultiDiscrete([2, 3], start=[5, -1]),
    "box": Box(np.float32([[0, -100]]), np.float32([[1, 20]])),
}


class Everything(gym.Env):
    """Random observations of every supported kind. It raises on an action that is illegal or masked."""

    def __init__(self, actions="discrete", dead_end=False):
        self.action_space, self.dead_end = ACTIONS[actions], dead_end
        self.sizes = {"discrete": [4], "multi": [2, 3], "box": []}[actions]
        parts = {
            "camera": Box(0, 255, (6, 7, 3), np.uint8),
            "pose": Box(40, 90, (2, 2), np.float64),
            "rest": Tuple([Discrete(3, start=2), MultiDiscrete([2, 3]), MultiBinary(2)]),
        }
        self.observation_space = Dict(
            parts | ({"action_mask": MultiBinary(sum(self.sizes))} if self.sizes else {})
        )

    def observe(self, ended):
        self.observation = observation = self.observation_space.sample()
        if self.sizes:
            mask = observation["action_mask"]
            mask[np.cumsum(self.sizes) - 1 - self.np_random.integers(self.sizes)] = 1
            mask *= not (ended or (self.dead_end and self.steps == 3))
        return observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        self.steps = 0
        return self.observe(False), {}

    def step(self, action):
        space = self.action_space
        assert space.contains(action)
        if self.sizes:
            chosen = np.ravel(action - space.start) + np.cumsum(self.sizes) - self.sizes
            assert self.observation["action_mask"][chosen].all()
        self.steps += 1
        return self.observe(self.steps == 7), float(np.sum(action)) / 10, False, self.steps == 7, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount
