"""A task that is put together from questions, each of which can be answered only with one feature's help.

Every step asks for a side, left or right, and the right answer pays 1. So the best return is the number of
questions, and a question that is answered by chance costs at least a half.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

# The questions, in the order in which they are asked, by what gives the answer away.
CLUES = {
    "goal": "The desired goal. In training that is the middle, so only relabelled steps teach the sides.",
    "cue": "The cue in the observation.",
    "reward": "The reward of the episode's first step. This question takes that reward back.",
    "last cue": "The cue in the observation before.",
    "mask": "The action mask, if there is one.",
    "info": "A cue in `info`, which `ShowInfo` moves into the observation.",
    "data": "The cue. In training that is the middle, so only recorded steps teach the sides.",
    "cost": "The cue. In training the reward ignores it, and only a cost tells that a side was wrong.",
}
SCRIPTS = 8
"""The number of different episodes. They are so few that an evaluation meets all of them."""
PARITIES = (1, 2, 4, 7, 3, 5, 6)
"""Each question's answer is the parity of these bits of the script, so that no answer foretells another."""
FORBIDDEN = -100.0
"""What an action costs that the mask forbids."""
LURE = 0.05
"""In training, a choice of the left side pays a little more where only the cost tells the answer."""
DIAL = spaces.Box(10, 14, (1,))
"""A continuous action. The sides are at 11 and 13, so that an action that is not scaled back is wrong."""


class Quiz(gym.Env):
    """Asks the questions in `clues`, and teaches nothing about those in `withheld`.

    A `contrary` quiz shows its cues upside down. A `leaky` one gives each answer away to the critic.
    """

    def __init__(
        self, clues=("cue",), withheld=(), continuous=False, masked=False, contrary=False, leaky=False
    ):
        self.questions = [clue for clue in CLUES if clue in clues]
        self.steps = ["hint"] * ("reward" in clues) + self.questions
        if "goal" in clues:  # Hindsight finds a goal here that does not depend on the answer just given.
            self.steps.insert(self.steps.index("goal") + 1, "other goal")
        self.withheld, self.masked, self.cue_sign = withheld, masked, -1 if contrary else 1
        self.action_space = DIAL if continuous else spaces.Discrete(2)
        # A place for each step's cue, and then a one-hot code of the step.
        parts = {"board": spaces.Box(-1, 1, (2 * len(self.steps),))}
        if masked:
            parts["action_mask"] = spaces.MultiBinary(2)
        if leaky:
            parts["privileged_state"] = spaces.Box(-1, 1, (1,))
        if "goal" in clues:
            parts |= dict.fromkeys(["achieved_goal", "desired_goal"], spaces.Box(-2, 2, (2,)))
        self.observation_space = spaces.Dict(parts) if len(parts) > 1 else parts["board"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        script = (options or {}).get("script", int(self.np_random.integers(SCRIPTS)))
        *sides, self.other_goal = [(-1) ** (script & bits).bit_count() for bits in PARITIES]
        self.answers = dict.fromkeys(self.steps, 0)
        for number, question in enumerate(self.questions):
            self.answers[question] = 0 if question in self.withheld else sides[number]
        self.costless = dict(zip(self.questions, sides, strict=False)).get("cost")
        self.t, self.achieved = 0, (0, 0)
        return self.observe()

    def observe(self):
        board, info = np.zeros((2, len(self.steps)), np.float32), {}
        now, coming, *_ = *self.steps[self.t :], None, None
        board[1, self.t : self.t + 1] = 1
        if now in ("cue", "data"):
            board[0, self.t] = self.cue_sign * self.answers[now]
        if now == "cost":
            board[0, self.t] = self.cue_sign * self.costless
        if coming == "last cue":
            board[0, self.t + 1] = self.cue_sign * self.answers[coming]
        if now == "info":
            info["cue"] = self.t, self.answers[now]
        if not isinstance(self.observation_space, spaces.Dict):
            return board.ravel(), info
        parts = {
            "board": board.ravel(),
            "action_mask": np.int8([now != "mask" or side == self.answers[now] for side in (-1, 1)]),
            "privileged_state": np.float32([self.answers.get(now, 0)]),
            "achieved_goal": np.float32(self.achieved),
            "desired_goal": np.float32([self.answers[now] if now == "goal" else 0, 0]),
        }
        return {key: parts[key] for key in self.observation_space}, info

    def compute_reward(self, achieved, desired, info):
        """A goal is a side, and then a flag that only the answer to the goal's question sets."""
        return achieved[..., 1] * self.earned(abs(achieved[..., 0] - desired[..., 0]))

    def earned(self, miss):
        """A dial earns less the further it is off, which keeps a continuous policy from its bounds."""
        return 1 - 2 * np.maximum(0, miss - 0.75) if self.action_space is DIAL else 1 - miss / 2

    def step(self, action):
        now = self.steps[self.t]
        side = float(action[0]) - 12 if self.action_space is DIAL else 2 * int(action) - 1
        reward = float(self.earned(abs(side - self.answers[now]))) - (now not in self.questions)
        if self.action_space is not DIAL and not self.answers[now]:
            reward += 0.5  # Either side is as near to the middle as a choice of two can come.
        if now == "cost" and now in self.withheld and self.action_space is not DIAL:
            reward += LURE * (self.costless - side)
        if now == "mask" and self.masked and reward < 1:
            reward = FORBIDDEN
        reward += {"hint": 1, "reward": -1}.get(now, 0) * self.answers.get("reward", 0)
        self.achieved = {"goal": (side, 1), "other goal": (self.other_goal, 0)}.get(now, (0, 0))
        self.t += 1
        observation, info = self.observe()
        if now == "cost":
            info["cost"] = 1 - float(self.earned(abs(side - self.costless)))
        return observation, reward, self.t == len(self.steps), False, info


class ShowInfo(gym.Wrapper):
    """Writes the cue that is in `info` on the board."""

    def reset(self, **kwargs):
        observation, info = super().reset(**kwargs)
        return self.shown(observation, info), info

    def step(self, action):
        observation, *outcome, info = super().step(action)
        return self.shown(observation, info), *outcome, info

    def shown(self, observation, info):
        if "cue" in info:
            place, cue = info.pop("cue")
            (observation["board"] if isinstance(observation, dict) else observation)[place] = cue
        return observation


class QuizVector(gym.vector.SyncVectorEnv):
    """Many quizzes as a batched simulator, of which Paceline cannot have a single one."""

    def __init__(self, num_envs, **options):
        super().__init__([lambda: Quiz(**options)] * num_envs, autoreset_mode="SameStep")


class QuizGame(ParallelEnv):
    """Two agents with equal spaces take a quiz each. With `rivals`, the second's is contrary."""

    metadata, render_mode = {}, None
    possible_agents = ("first", "second")

    def __init__(self, rivals=False, **options):
        self.quizzes = {"first": Quiz(**options), "second": Quiz(**options, contrary=rivals)}

    def observation_space(self, agent):
        return self.quizzes[agent].observation_space

    def action_space(self, agent):
        return self.quizzes[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [None] * 2 if seed is None else [2 * seed, 2 * seed + 1]
        return by_agent({a: self.quizzes[a].reset(seed=s) for a, s in zip(self.agents, seeds, strict=True)})

    def step(self, actions):
        outcome = by_agent({agent: self.quizzes[agent].step(action) for agent, action in actions.items()})
        self.agents = [agent for agent, ended in outcome[2].items() if not ended]
        return outcome


def by_agent(outcomes):
    """Turns each agent's tuple into a tuple of dicts by agent."""
    return tuple(dict(zip(outcomes, column, strict=True)) for column in zip(*outcomes.values(), strict=True))


class Guesser:
    """Answers at random, for a recording. It keeps to the mask."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def choose(self, observation):
        allowed = observation.get("action_mask", [1, 1]) if isinstance(observation, dict) else [1, 1]
        return self.rng.choice(np.flatnonzero(allowed))

    def turn(self, observation):
        return self.rng.uniform(DIAL.low, DIAL.high).astype(np.float32)


guesser = Guesser()
choose, turn = guesser.choose, guesser.turn
