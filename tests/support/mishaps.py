"""Environments for the tests of stopping, of slowness and of luck."""

import multiprocessing
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from tests.support.known_answers import Chatty, Sign


class Stalls(Sign):
    """Takes 70 s for each step after `after` quick ones, and then makes the file `mark`."""

    made = 0

    def __init__(self, after, mark):
        super().__init__()
        self.after, self.mark = after, mark

    def step(self, action):
        self.made += 1
        if self.made > self.after:
            Path(self.mark).touch()
            time.sleep(70)
        return super().step(action)


class LateSlowReset(Sign):
    """Its second episode alone is followed by a reset of `seconds`, so the pace so far says nothing of it."""

    resets = 0

    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        time.sleep(self.seconds * (self.resets == 3))
        return super().reset(seed=seed)


class EndsItsSimulators(Chatty):
    """Starts a program and a fork at its first step, and needs SIGTERM to end them."""

    checked = False

    def step(self, action):
        if not self.checked:
            program = subprocess.Popen(["sleep", "600"])
            fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600], daemon=True)
            fork.start()
            time.sleep(0.5)
            program.terminate()
            fork.terminate()
            fork.join(20)
            assert program.wait(20) == fork.exitcode == -15
            self.checked = True
        return super().step(action)


class LuckyStarts(gym.Env):
    """Pays its start, which is normal with a deviation of 100, plus 1 for action 1, in a single step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, own_generator=True, pay=1.0):
        self.own_generator, self.pay = own_generator, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = (self.np_random if self.own_generator else np.random).normal(0, 100)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.start + self.pay * action, True, False, {}


class OneBadStart(LuckyStarts):
    """Pays 1, but -0.4 after the first start that is ever evaluated."""

    bad = None

    def __init__(self, evaluated=False):
        super().__init__()
        self.evaluated = evaluated

    def step(self, action):
        if self.evaluated and OneBadStart.bad is None:
            OneBadStart.bad = self.start
        return np.zeros(1, np.float32), -0.4 if self.start == self.bad else 1.0, True, False, {}
