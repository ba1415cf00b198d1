"""A shop that orders a perishable product each morning, and the rule that its manager uses.

docs/tutorial.md takes it from that rule to a better, exported policy.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

PRICE, COST, STORAGE = 4.0, 2.2, 0.05  # These are euros for one unit. Storage is paid each night.
SPOILING = 0.15  # This share of the stock spoils each night.
WEEK = np.array([0.6, 0.6, 0.7, 0.9, 1.5, 2.1, 0.6])  # Each weekday's demand is this times the mean.
DAYS, LARGEST_ORDER = 28, 500


class Shop(gym.Env):
    """An order arrives on the morning after it is placed. The reward is the day's profit in euros."""

    def __init__(self, demand: float = 100.0) -> None:
        self.demand = demand
        self.action_space = spaces.Box(0, LARGEST_ORDER, (1,))
        self.observation_space = spaces.Dict(
            stock=spaces.Box(0, np.inf, (1,)),
            on_order=spaces.Box(0, LARGEST_ORDER, (1,)),
            weekday=spaces.Discrete(7),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.day, self.stock, self.on_order = 0, 0.0, self.demand
        self.asked = self.sold = self.spoiled = 0.0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple:
        order = float(action[0])
        self.stock, self.on_order = self.stock + self.on_order, order
        asked = self.np_random.gamma(25, self.demand * WEEK[self.day % 7] / 25)
        sold = min(asked, self.stock)
        spoiled = SPOILING * (self.stock - sold)
        self.stock -= sold + spoiled
        self.day += 1
        self.asked, self.sold, self.spoiled = self.asked + asked, self.sold + sold, self.spoiled + spoiled
        profit = PRICE * sold - COST * order - STORAGE * self.stock
        # The numbers in the last step's info are logged, and compared with the baseline's.
        info = {"fill_rate": self.sold / self.asked, "units_spoiled": self.spoiled}
        return self.observe(), profit, False, self.day == DAYS, info

    def observe(self) -> dict:
        stock, on_order = np.float32([[self.stock], [self.on_order]])
        return {"stock": stock, "on_order": on_order, "weekday": self.day % 7}


def rule(observation: dict) -> np.ndarray:
    """Orders enough to bring the stock and what is on order up to 200 units, the best such level."""
    return np.maximum(0, 200 - observation["stock"] - observation["on_order"])
