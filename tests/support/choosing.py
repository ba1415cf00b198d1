"""Environments and controllers for the tests of how a policy is chosen, scored and compared."""

import ctypes
import threading

import gymnasium as gym
import numpy as np

HERE = "tests.support.choosing"
ZERO = np.zeros(1, np.float32)
STARTS = []


class Reactor(gym.Env):
    """Four steps pay `pay` and the action. A start above 0.6 passes 328 K, and costs 1 in the first two."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pay=0.0, violations=0, loud=False, breaks=False):
        self.pay, self.violations, self.loud, self.breaks = pay, violations, loud, breaks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.start = 0, self.np_random.random()
        STARTS.append(self.start)
        return ZERO, {}

    def step(self, action):
        if self.breaks:
            raise RuntimeError("the core has melted")
        if self.loud:
            ctypes.CDLL(None).puts(b"the solver has converged")
        self.t += 1
        hot = self.start > 0.6
        info = {"peak_T": 322 + 10 * self.start, "violations": self.violations} | (
            {"alarm": 1} if hot else {}
        )
        info |= {"cost": 1} if hot and self.t <= 2 else {}
        return ZERO, float(self.pay) + float(action), self.t == 4, False, info


class Reckless(Reactor):
    """Pay comes with as many violations."""

    def __init__(self, pay=0):
        super().__init__(pay=10.0 * pay, violations=pay)


class Integrator:
    """Pushes in its first two steps alone, so every episode that it starts afresh earns 2."""

    def __init__(self):
        self.errors, self.solver = [], threading.Lock()

    def __call__(self, observation):
        self.errors.append(1)
        return int(len(self.errors) <= 2)


class PI:
    """Like `Integrator`, with its state made by `reset`."""

    def reset(self):
        self.integral = 0

    def act(self, observation):
        self.integral += 1
        return int(self.integral <= 2)


class Tuned(PI):
    def __init__(self, gain):
        self.gain = gain


class Coin:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, observation):
        return self.rng.integers(2)


def by_parity(observation):
    return observation % 2


def _closure():
    integral = 0

    def control(observation):
        nonlocal integral
        integral += 1
        return int(integral <= 2)

    return control


pi, integrator, closure = PI(), Integrator(), _closure()
