"""Environments and an algorithm for the tests of hubs and workers."""

import time

import torch

from examples.munchausen import Learner, Munchausen
from paceline import kit
from tests.support.known_answers import Sign


class Reporting(Sign):
    """Its episodes report `peak`, its fifth step pays NaN, and it raises after `lasts` steps."""

    def __init__(self, lasts=None):
        super().__init__()
        self.lasts, self.made = lasts, 0

    def step(self, action):
        self.made += 1
        if self.lasts and self.made > self.lasts:
            raise RuntimeError("the <b>licence</b> server\nwent away")
        seen, reward, ended, cut, _ = super().step(action)
        return seen, float("nan") if self.made == 5 else reward, ended, cut, {"peak": 7.0}


class Unending(Sign):
    """Its one episode never ends."""

    length = 10**12

    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


class Idling(Sign):
    """Takes 50 ms a step."""

    def step(self, action):
        time.sleep(0.05)
        return super().step(action)


OWN_METRICS = {"qf1_loss": 0.25, "losses/Q (mean)": -2.0, "λ-return, <b>%</b>": 3.0}


class OwnNames(Munchausen):
    """A user's algorithm, whose updates report `OWN_METRICS`."""

    def make_learner(self, task, seed, device):
        return _OwnLearner(self, task, seed, device)


class _OwnLearner(Learner):
    def update(self, batch):
        super().update(batch)
        return kit.Update({name: torch.tensor(value) for name, value in OWN_METRICS.items()})
