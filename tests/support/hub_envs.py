"""Environments for the tests of hubs and workers."""

import time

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
