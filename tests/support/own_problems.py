"""Small problems for the tests of goals, curricula, measures and recorded data, with controllers for them."""

import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

HERE = "tests.support.own_problems"


class Line(gym.Env):
    """A goal environment that moves one step right whatever the action. Action 1 also costs a fee of 10."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        {name: spaces.Box(0, 99, (1,)) for name in ("observation", "achieved_goal", "desired_goal")}
    )

    def __init__(self, length=4, goal=50, crashes=False):
        self.length, self.goal, self.crashes = length, goal, crashes

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float(achieved_goal[0] != desired_goal[0]) - info["fee"]

    def observe(self):
        place, goal = np.float32([[self.place], [self.goal]])
        return {"observation": place + 0.5, "achieved_goal": place, "desired_goal": goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        seen, over, info = self.observe(), self.place == self.length, {"fee": 10 * action}
        goals = seen["achieved_goal"], seen["desired_goal"], info
        arrived = hasattr(self, "compute_terminated") and self.compute_terminated(*goals)
        return seen, self.compute_reward(*goals), arrived or (over and self.crashes), over, info


class EndingLine(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(achieved_goal[0] == desired_goal[0])


class LineThatNeedsItsInfo(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return info["position"][0]


class BitFlip(gym.Env):
    """The task of Andrychowicz et al. 2017, whose goal random play almost never meets."""

    def __init__(self, bits=12):
        self.bits, self.action_space = bits, spaces.Discrete(bits)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -float((achieved_goal != desired_goal).any())

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool((achieved_goal == desired_goal).all())

    def observe(self):
        return {"achieved_goal": self.state.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, (self.state, self.goal) = (
            0,
            self.np_random.integers(2, size=(2, self.bits), dtype=np.int8),
        )
        return self.observe(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.steps += 1
        done = self.compute_terminated(self.state, self.goal, {})
        return self.observe(), done - 1.0, done, self.steps == self.bits, {"is_success": done}


class Dial(gym.Env):
    """Pays `level` plus the action at each of four steps, and observes a random number."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, level=0.0):
        self.level, self.size = level, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.pushes = 0
        self.first = self.np_random.random(1, np.float32)
        return self.first, {}

    def step(self, action):
        self.steps, self.pushes = self.steps + 1, self.pushes + action
        draws = self.np_random.random(1 + action, np.float32)  # So later episodes depend on the actions.
        info = {"level": self.level, "size": len(range(self.size)), "first": self.first, "note": "text"}
        info |= {"cost": {"pushes": self.pushes}, "trace": np.zeros(3), "<b>ok": True}
        info |= {"rare": np.nan, "nearest": sys.float_info.max}
        return draws[:1], self.level + float(action), self.steps == 4, False, info


class Seasons(gym.Wrapper):
    """Pays more with each reset, as a simulator that walks through history would."""

    def reset(self, **kwargs):
        self.unwrapped.level += 1
        return super().reset(**kwargs)


class Locked(Dial):
    """Forbids action 0."""

    observation_space = spaces.Dict(observation=Dial.observation_space, action_mask=spaces.MultiBinary(2))

    def reset(self, **kwargs):
        return {"observation": super().reset(**kwargs)[0], "action_mask": np.int8([0, 1])}, {}

    def step(self, action):
        seen, *rest = super().step(action)
        return {"observation": seen, "action_mask": np.int8([0, 1])}, *rest


class Panel(gym.Env):
    """Has every kind of observation and action."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (40, 40, 3), np.uint8),
        mode=spaces.Discrete(3, start=5),
        pair=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
        mission=spaces.Text(5),
    )
    action_space = spaces.Dict(valve=spaces.Box(10, 30, (2,)), crates=spaces.Box(-2, 4, (1,), np.int64))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.steps += 1
        return self.observation_space.sample(), float(self.steps), self.steps == 3, False, {}


def work_panel(observation):
    return {"valve": [15, 99], "crates": observation["mode"] - 5}


def never_push(observation):
    return 0


def balance(observation):
    return int(observation[2] + 0.5 * observation[3] + 0.02 * observation[0] + 0.05 * observation[1] > 0)


def brake(observation):
    return -observation[2:]


def nonsense(observation):
    return 7


def broken(observation):
    return observation["speed"]
