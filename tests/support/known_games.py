"""Small games whose right returns are known. Each docstring gives the value."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

ZERO = np.zeros(1, np.float32)


class _Pair(ParallelEnv):
    metadata, render_mode = {}, None
    possible_agents = ("p_0", "p_1")

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        return self.seen(self.agents), {agent: {} for agent in self.agents}

    def seen(self, agents):
        return dict.fromkeys(agents, ZERO + self.t)

    def outcome(self, shown, rewards, ended):
        terminations = {agent: agent in ended for agent in self.possible_agents}
        return self.seen(shown), rewards, terminations, dict.fromkeys(terminations, False), {}


class DictMask(_Pair):
    """Only forbidden actions pay, and the mask is a Dict like the action: return 0."""

    def action_space(self, agent):
        return spaces.Dict(move=spaces.Discrete(2), tool=spaces.Discrete(2))

    def observation_space(self, agent):
        mask = spaces.Dict(move=spaces.MultiBinary(2), tool=spaces.MultiBinary(2))
        return spaces.Dict(observation=spaces.Box(0, 1, (1,)), action_mask=mask)

    def seen(self, agents):
        mask = {"move": np.int8([1, 0]), "tool": np.int8([1, 0])}
        return {agent: {"observation": ZERO, "action_mask": mask} for agent in agents}

    def step(self, actions):
        self.agents = []
        return self.outcome(actions, {agent: float(sum(a.values())) for agent, a in actions.items()}, actions)


class LateBonus(_Pair):
    """p_0 leaves after step 1, and step 3 pays both players 10: return 10."""

    def step(self, actions):
        self.t += 1
        ended = {1: ["p_0"], 3: ["p_1"]}.get(self.t, [])
        self.agents = [agent for agent in actions if agent not in ended]
        return self.outcome(actions, dict.fromkeys(self.possible_agents, 10.0 * (self.t == 3)), ended)


class Waits(_Pair):
    """`agents` lists only the mover, whose first move of 1 costs 1 and pays 5 at its next: return 4."""

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.sown = ["p_0"], 0, {}
        return self.seen(self.agents), {"p_0": {}}

    def step(self, actions):
        [(mover, action)] = actions.items()
        reward = 5.0 * self.sown[mover] if mover in self.sown else -float(action)
        self.sown.setdefault(mover, action)
        self.t += 1
        self.agents = [f"p_{self.t % 2}"] if self.t < 4 else []
        return self.outcome(
            self.possible_agents, {mover: reward}, [] if self.agents else self.possible_agents
        )


class MoverOnly(_Pair):
    """Both players are in `agents`, only the mover is observed, and four moves pay 1: return 2."""

    def reset(self, seed=None, options=None):
        super().reset()
        return self.seen(["p_0"]), {"p_0": {}}

    def step(self, actions):
        mover, self.t = f"p_{self.t % 2}", self.t + 1
        self.agents = self.agents if self.t < 4 else []
        return self.outcome([f"p_{self.t % 2}"], {mover: 1.0}, [] if self.agents else actions)


class _Bonus(BaseParallelWrapper):
    bonus = 0.0

    def step(self, actions):
        seen, _, *rest = super().step(actions)
        return seen, dict.fromkeys(actions, self.bonus), *rest


def bonus_parallel_env():
    """A wrapper pays its `bonus` for one step: training return 3 with `env.curriculum={bonus:3.0}`."""
    return _Bonus(DictMask())
