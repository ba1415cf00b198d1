"""Small PettingZoo AEC games."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

AEC_GAMES = "tests.support.aec_games"


class Table(AECEnv):
    """A subclass's `move` returns the rewards, the agents that have ended, and who moves next."""

    metadata, render_mode = {}, None
    possible_agents = ("a", "b")

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.rng = list(self.possible_agents), 0, np.random.default_rng(seed)
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, start) for start in (0, 0, False, False)
        )
        self.infos, self.agent_selection = {agent: {} for agent in self.agents}, self.agents[0]

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self.time += 1
        paid, ended, self.agent_selection = self.move(mover, action)
        self.rewards = {agent: paid.get(agent, 0) for agent in self.agents}
        self.terminations |= dict.fromkeys(ended, True)
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self._deads_step_first()


class Script(Table):
    """The moves are a, a, b, c, a, and each observes the time. Step t pays t to a, 10 t to b and 100 t to c.

    Agent b leaves after its move. The last step truncates a, and terminates c.
    """

    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return np.float32([self.time])

    def move(self, mover, action):
        self.truncations["a"] = self.time == 5
        paid = {"a": self.time, "b": 10 * self.time, "c": 100 * self.time}
        return paid, {3: ["b"], 5: ["c"]}.get(self.time, []), "aabcaa"[self.time]


class Nim(Table):
    """Players take one or two stones in turn. Taking the last earns `prizes[0]`, and the other `prizes[1]`.

    The player to move can force a win unless the number of stones is a multiple of three.
    """

    def __init__(self, stones=4, prizes=(1, -1)):
        self.stones, self.prizes = stones, prizes

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(self.stones + 1), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.left = self.stones

    def observe(self, agent):
        return {"observation": self.left, "action_mask": np.int8([self.left >= 1, self.left >= 2])}

    def move(self, mover, action):
        assert action < self.left, "a masked move was made"
        self.left, other = self.left - 1 - action, "b" if mover == "a" else "a"
        return (
            ({}, [], other)
            if self.left
            else (dict(zip((mover, other), self.prizes, strict=True)), "ab", other)
        )


def build(**kwargs):
    return Nim(**kwargs)


def takes_one(observation):
    return 0


def perfect(observation):
    return int(observation["observation"] % 3 == 2)
