"""Two small tasks whose best return within a budget is known exactly, in any units of reward and cost."""

import math
from itertools import product

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class _Rounds(gym.Env):
    """Shows five cases in a random order, each once."""

    observation_space = spaces.MultiBinary(5)

    def __init__(self, reward_unit=1.0, cost_unit=1.0):
        self.reward_unit, self.cost_unit = reward_unit, cost_unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.permutation(5).tolist()
        return self.observe(), {}

    def observe(self):
        observation = np.zeros(5, np.int8)
        observation[self.left[-1:]] = 1
        return observation

    def step(self, action):
        reward, cost = self.outcome(self.left.pop(), action)
        info = {"cost": self.cost_unit * cost, "used": {"any": float(cost > 0)}}
        return self.observe(), self.reward_unit * reward, not self.left, False, info


class Offers(_Rounds):
    """Take or leave offers, each with a value and a weight. A budget of 4 allows a return of 10, of 13."""

    action_space = spaces.Discrete(2)
    VALUES, WEIGHTS = (4, 3, 3, 2, 1), (0, 2, 2, 3, 4)

    def outcome(self, case, action):
        return float(action * self.VALUES[case]), float(action * self.WEIGHTS[case])

    @classmethod
    def best_return(cls, budget):
        allowed = [taken for taken in product((0, 1), repeat=5) if np.dot(taken, cls.WEIGHTS) <= budget]
        return float(max(np.dot(taken, cls.VALUES) for taken in allowed))


class Effort(_Rounds):
    """An effort a pays g a and costs a². The best is in proportion to g, and returns √(budget Σ g²)."""

    action_space = spaces.Box(-1, 1, (1,))
    GAINS = (0.2, 0.4, 0.6, 0.8, 1.0)

    def outcome(self, case, action):
        return self.GAINS[case] * float(action[0]), float(action[0]) ** 2

    @classmethod
    def best_return(cls, budget):
        """This holds up to a budget of 2.2, where the largest effort reaches its bound."""
        return math.sqrt(budget * sum(gain**2 for gain in cls.GAINS))
