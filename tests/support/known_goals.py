"""Small tasks with goals whose right values are known. Each docstring gives the value."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Hop(gym.Env):
    """Hop to any of four cells, six times; the goal pays 1: return 6. It fails only inside `Tenths`."""

    observation_space = spaces.Dict(achieved_goal=spaces.Box(0, 3, (1,)), desired_goal=spaces.Box(0, 3, (1,)))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.at, self.goal), self.t = self.np_random.choice(4, 2, replace=False), 0
        return self.seen(), {}

    def seen(self):
        return {"achieved_goal": np.float32([self.at]), "desired_goal": np.float32([self.goal])}

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired).sum(-1) < 0.5).astype(float)

    def step(self, action):
        self.at, self.t = action, self.t + 1
        return self.seen(), float(self.at == self.goal), False, self.t == 6, {}


class EndsAtGoal(Hop):
    """Hopping to the goal pays 1 and ends the episode, with no compute_terminated: return 1, and value 1."""

    def step(self, action):
        seen, reward, _, truncated, info = super().step(action)
        return seen, reward, reward > 0, truncated, info


class StaleGoal(Hop):
    """A reached goal is replaced once observed: with gamma 0, value 1 for the goal and 0 for staying."""

    def step(self, action):
        outcome = super().step(action)
        if self.at == self.goal:
            self.goal = (self.goal + self.np_random.integers(1, 4)) % 4
        return outcome


class Tenths(gym.ObservationWrapper):
    """Divides the goals by 10: with gamma 0, value 1 for the goal and 0 elsewhere, or a refusal."""

    def observation(self, observation):
        return {key: value / 10 for key, value in observation.items()}


class BatchReward(Hop):
    """compute_reward takes only batches, as Stable-Baselines3 calls it: return 6."""

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=1) < 0.5).astype(float)
