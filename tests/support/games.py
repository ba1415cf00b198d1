"""Small PettingZoo parallel environments."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

GAMES = "tests.support.games"


class Game(ParallelEnv):
    metadata = {"name": "game"}  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = self.present()
        return self.deal(self.agents), {agent: self.info(agent) for agent in self.agents}

    def step(self, actions):
        assert actions.keys() == set(self.agents)
        rewards = self.pay(actions)
        self.time += 1
        self.agents = self.present()
        everyone = list(dict.fromkeys([*actions, *self.agents]))
        gone = {agent: agent not in self.agents for agent in everyone}
        infos = {agent: self.info(agent) for agent in everyone}
        return (
            self.deal(everyone),
            dict.fromkeys(everyone, 0) | rewards,
            gone,
            dict.fromkeys(everyone, False),
            infos,
        )

    def present(self):
        return list(self.possible_agents) if self.time < 3 else []

    def info(self, agent):
        return {}


class Shifts(Game):
    """Agent k observes 10 k plus the time and earns k + 1. Agent 1 comes late, and agent 0 leaves early."""

    possible_agents = [0, 1, 2]  # noqa: RUF012
    bonus = 0.0

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def present(self):
        return [
            agent for agent, (start, end) in enumerate([(0, 2), (1, 4), (0, 4)]) if start <= self.time < end
        ]

    def deal(self, agents):
        arrays = vars(self).setdefault("arrays", np.zeros((3, 1), np.float32))  # These are reused.
        arrays[:, 0] = 10 * np.arange(3) + self.time
        return {agent: arrays[agent] for agent in agents}

    def info(self, agent):
        mask = np.arange(3) != self.time % 3 if agent in self.agents else None
        return {"action_mask": mask, "number": agent}

    def pay(self, actions):
        assert all(action != self.time % 3 for action in actions.values()), "a masked action was taken"
        return {agent: agent + 1 + self.bonus for agent in actions}


class Crew(Game):
    """Pickers earn 1 for naming their cue. The mixer, with other spaces, earns 1 for naming its two."""

    possible_agents = ["picker_0", "picker_1", "mixer_0"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.MultiBinary(2) if agent == "mixer_0" else spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "mixer_0" else 3, start=5 * (agent == "mixer_0"))

    def deal(self, agents):
        bits = self.rng.integers(2, size=2, dtype=np.int8)
        self.cues = {agent: bits if agent == "mixer_0" else self.rng.integers(3) for agent in agents}
        return self.cues

    def pay(self, actions):
        wanted = self.cues | {"mixer_0": 5 + self.cues["mixer_0"] @ [1, 2]}
        return {agent: float(action == wanted[agent]) for agent, action in actions.items()}


class Duel(Game):
    """Both players see a target, and the one whose guess is nearer wins 1 from the other."""

    possible_agents = ["red", "blue"]  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def deal(self, agents):
        self.target = self.rng.uniform(-1, 1, 1).astype(np.float32)
        return dict.fromkeys(agents, self.target)

    def pay(self, actions):
        lead = float(np.sign(abs(actions["blue"] - self.target) - abs(actions["red"] - self.target))[0])
        return {"red": lead, "blue": -lead}


class Secret(Duel):
    """Each player's reward is the number that only the other sees."""

    def deal(self, agents):
        self.numbers = {agent: self.rng.uniform(-1, 1, 1).astype(np.float32) for agent in agents}
        return self.numbers

    def pay(self, actions):
        return {"red": self.numbers["blue"][0], "blue": self.numbers["red"][0]}


def parallel_env():
    return Shifts()


class Cues(Game):
    """Each player is shown a cue of its own once, and earns 1 for naming it in the last of three steps.

    The scout's is one of two, shown first. The pilot's is one of three, shown second.
    """

    possible_agents = ["scout", "pilot"]  # noqa: RUF012

    def __init__(self, continuous=False):
        self.continuous = continuous

    def observation_space(self, agent):
        return spaces.MultiBinary(2 if agent == "scout" else 3)

    def action_space(self, agent):
        size = self.observation_space(agent).n
        return spaces.Box(-1, 1, (size,)) if self.continuous else spaces.Discrete(size)

    def deal(self, agents):
        if self.time == 0:
            self.cues = {"scout": self.rng.integers(2), "pilot": self.rng.integers(3)}
        return {agent: self.shown(agent, self.cues[agent], self.time) for agent in agents}

    def shown(self, agent, cue, time):
        codes = np.eye(self.observation_space(agent).n, dtype=np.int8)
        return codes[cue] * (time == self.possible_agents.index(agent))

    def pay(self, actions):
        named = {agent: np.argmax(action) if self.continuous else action for agent, action in actions.items()}
        return {agent: float(self.time == 2 and named[agent] == self.cues[agent]) for agent in actions}
