"""Environments that misbehave or tell on the platform. Importing this registers them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Plain(gym.Env):
    """Ten steps, each paying the number of the action."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, **kwargs):
        self.kwargs = kwargs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(np.sum(action)), False, self.steps >= 10, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


class AnySpaces(Plain):
    """Checks every action, and observes at random."""

    def __init__(self, observations="box", actions="discrete"):
        self.observation_space, self.action_space = OBSERVATIONS[observations](), ACTIONS[actions]

    def step(self, action):
        assert self.action_space.contains(action), action
        return super().step(action)

    def observe(self):
        return self.observation_space.sample()


OBSERVATIONS = {
    "box": lambda: spaces.Box(-1, 1, (2,)),
    "discrete": lambda: spaces.Discrete(4, start=-2),
    "tuple": lambda: spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(2)]),
    "nested": lambda: spaces.Dict(
        camera=spaces.Box(0, 255, (8, 8, 3), np.uint8),
        body=spaces.Dict(speed=spaces.Box(0, 1, ()), gears=spaces.MultiDiscrete([2, 3], start=[1, -1])),
    ),
    "text": lambda: spaces.Text(5),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "lopsided": spaces.Box(np.float32([0, -5]), np.float32([0.1, 20])),
    "infinite": spaces.Box(-np.inf, np.inf, (1,)),
    "multi": spaces.MultiDiscrete([2, 2]),
}


class NaNReward(Plain):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.nan if self.steps % self.kwargs["every"] == 0 else reward, *rest


class Raising(Plain):
    """Raises on every step once it has made `after` of them, or only while the file `switch` exists."""

    made = 0

    def step(self, action):
        switched_on = "switch" not in self.kwargs or Path(self.kwargs["switch"]).exists()
        if switched_on and self.made >= self.kwargs.get("after", 0):
            raise ZeroDivisionError("the simulator is on fire")
        self.made += 1
        return super().step(action)


class OneBadSeat(Plain):
    """Raises on every step if it began with one of the `seeds`."""

    def reset(self, *, seed=None, options=None):
        self.bad = getattr(self, "bad", seed in self.kwargs["seeds"])
        return super().reset(seed=seed)

    def step(self, action):
        if self.bad:
            raise ZeroDivisionError("the simulator is on fire")
        return super().step(action)


class OneSlowSeat(OneBadSeat):
    """Takes 10 ms a step, or 100 ms if it began with one of the `seeds`."""

    def step(self, action):
        time.sleep(0.1 if self.bad else 0.01)
        return Plain.step(self, action)


class Lottery(Plain):
    """One episode in four pays 1, whatever the actions."""

    def step(self, action):
        return self.observe(), float(self.np_random.random() < 0.25), True, False, {}


class Wide(Plain):
    """Has as many observations and actions as are asked for."""

    def __init__(self, floats=2, actions=2):
        self.observation_space, self.action_space = spaces.Box(-1, 1, (floats,)), spaces.Discrete(actions)

    def observe(self):
        return np.zeros(self.observation_space.shape, np.float32)


class Noise(Plain):
    """Its frames do not compress."""

    observation_space = spaces.Box(0, 255, (40, 40), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(40, 40), dtype=np.uint8)


class BlockedOrSlow(Plain):
    """The first to step blocks for ever. The second takes a second a step, and later ones are quick."""

    role = None

    def step(self, action):
        self.role = self.role or next((role for role in ("blocked", "slow") if self.claim(role)), "quick")
        time.sleep({"blocked": 1e6, "slow": 1, "quick": 0}[self.role])
        return super().step(action)

    def claim(self, role):
        try:
            with Path(self.kwargs["folder"], role).open("x") as file:
                return file.write(str(os.getpid()))
        except FileExistsError:
            return False


class Uneven(Plain):
    """Each has a pace of its own, from 20 to 100 ms a step."""

    def reset(self, *, seed=None, options=None):
        first = super().reset(seed=seed)
        self.pace = self.np_random.uniform(0.02, 0.1)
        return first

    def step(self, action):
        time.sleep(self.pace)
        return super().step(action)


class WithChild(Plain):
    """Owns a careless simulator process, which would never end by itself."""

    child = None

    def step(self, action):
        self.child = self.child or subprocess.Popen(
            [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
        )
        return super().step(action)


class Heavy(Plain):
    """100 kB an observation."""

    observation_space = spaces.Box(-1, 1, (25_000,))

    def observe(self):
        return np.full(25_000, self.steps / 10, np.float32)


class FarFromZero(Plain):
    """Pays for the action that matches the sign of a small signal on a large offset."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def step(self, action):
        right = action == self.signal
        observation, _, *rest = super().step(action)
        return observation, float(right), *rest

    def observe(self):
        self.signal = int(self.np_random.integers(2))
        return np.float32([5000 + self.signal])


class ShortUntilReleased(gym.Wrapper):
    """Cuts episodes at 100 steps until ~/released exists, so a test decides when a target comes in reach."""

    def reset(self, **options):
        self.steps_left = np.inf if (Path.home() / "released").exists() else 100
        return self.env.reset(**options)

    def step(self, action):
        self.steps_left -= 1
        *outcome, truncated, info = self.env.step(action)
        return *outcome, truncated or self.steps_left <= 0, info


for env in (Plain, *Plain.__subclasses__(), OneSlowSeat):
    gym.register(f"{env.__name__}-v0", f"{__name__}:{env.__name__}")
