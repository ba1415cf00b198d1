"""A game in which agents take turns, and the same episodes as each of its agents would have them alone."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SPACE = spaces.Box(0, 999, (1,))
STYLES = ("listed", "observed")


class Turns(ParallelEnv):
    """Agents move in the `order` given. Step t pays t to a, and 100 t to b, whoever moves in it.

    Agent a observes the number of moves that it has made, and b 100 more. With the style "listed", `agents`
    holds only the mover. With "observed", it holds both, and only the mover gets an observation.
    """

    metadata, possible_agents = {}, ["a", "b"]

    def __init__(self, order="aabaaabbab", style="listed"):
        self.order, self.style = order, style

    def observation_space(self, agent):
        return SPACE

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.show(), {}

    def show(self):
        mover, both = list(self.order[self.t : self.t + 1]), self.possible_agents
        self.agents, shown = (mover, both) if self.style == "listed" else (mover and both, mover)
        return {a: np.float32([100 * (a == "b") + self.order[: self.t].count(a)]) for a in shown}

    def step(self, actions):
        assert list(actions) == [self.order[self.t]]
        self.t += 1
        return self.show(), {"a": self.t, "b": 100 * self.t}, {}, {}, {}


class Alone(gym.Env):
    """One agent of `Turns`, whose every step is a move that pays all until its next."""

    observation_space, action_space = SPACE, spaces.Discrete(3)

    def __init__(self, agent, order="aabaaabbab"):
        times = [t for t, mover in enumerate(order) if mover == agent]
        self.base, unit = (100, 100) if agent == "b" else (0, 1)
        spans = zip(times, [*times[1:], len(order)], strict=True)
        self.rewards = [unit * sum(range(start + 1, end + 1)) for start, end in spans]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([self.base]), {}

    def step(self, action):
        self.t += 1
        return (
            np.float32([self.base + self.t]),
            self.rewards[self.t - 1],
            self.t == len(self.rewards),
            False,
            {},
        )
