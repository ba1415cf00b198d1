"""Environments whose observations and masks take unusual forms."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.support.known_answers import Sign
from tests.support.known_games import DictMask

INPUTS = "tests.support.input_envs"
KNOWN = "tests.support.known_answers"
ZERO = np.zeros(1, np.float32)
KNOBS = spaces.Dict(
    bits=spaces.MultiBinary(3),
    dials=spaces.MultiDiscrete([2, 3]),
    rest=spaces.Tuple([spaces.Box(0, 1, (1,)), spaces.Discrete(3, start=1)]),
)
KNOBS_MASK = {
    "bits": np.int8([0, 1, 2]),
    "dials": (np.int8([0, 1]), np.int8([0, 0, 0])),
    "rest": (None, np.int8([0, 0, 1])),
}


class Knobs(gym.Env):
    """Pays 1 for each forbidden part of an action, whose mask is in `info` or behind a method: return 0."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), KNOBS

    def __init__(self, where="info"):
        self.info = {"action_mask": KNOBS_MASK} if where == "info" else {}
        if where == "method":
            self.action_masks = lambda: KNOBS_MASK

    def reset(self, *, seed=None, options=None):
        return ZERO, dict(self.info)

    def step(self, action):
        chosen = [*action["bits"][:2], *action["dials"], action["rest"][1]]
        return ZERO, float(np.sum(np.not_equal(chosen, [0, 1, 1, 0, 3]))), True, False, {}


class DictMaskInInfo(DictMask):
    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def seen(self, agents):
        return dict.fromkeys(agents, ZERO)

    def reset(self, seed=None, options=None):
        mask = {"move": np.int8([1, 0]), "tool": np.int8([1, 0])}
        return super().reset()[0], {agent: {"action_mask": mask} for agent in self.agents}


class Panel(gym.Env):
    """Repeat `cue` as `answer` and its opposite as `denial`, ten times: return 10. Other parts are noise."""

    def __init__(self, observed=("cue", "other"), acted=("answer", "denial")):
        shapes = {key: (5, 5, 1) if key.startswith("camera") else (1,) for key in observed}
        self.observation_space = spaces.Dict([(key, spaces.Box(0, 1, shapes[key])) for key in observed])
        self.action_space = spaces.Dict([(key, spaces.Discrete(2)) for key in acted])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.ask(), {}

    def ask(self):
        self.cue = self.np_random.integers(2)
        seen = {
            key: self.np_random.random(box.shape, np.float32) for key, box in self.observation_space.items()
        }
        return seen | {"cue": np.float32([self.cue])}

    def step(self, action):
        right, self.t = (action["answer"], action["denial"]) == (self.cue, 1 - self.cue), self.t + 1
        return self.ask(), float(right), self.t == 10, False, {}


class SignWithClock(Sign):
    """Also observes a wall clock, which never stops rising and does not matter: return 10."""

    now = 1.7e9

    def __init__(self, days=0):
        super().__init__()
        self.days, self.observation_space = days, spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def observe(self):
        SignWithClock.now += 1e-3
        return np.append(super().observe(), self.now + 86_400 * self.days)


class SignInFloat32(Sign):
    """Declares float32, and gives float64."""

    def __init__(self, offset):
        super().__init__(dtype="float32")
        self.shift = offset

    def observe(self):
        return super().observe().astype(float) + self.shift


def read_clock_sign(observation):
    return int(observation[0] > 1.7e9)
