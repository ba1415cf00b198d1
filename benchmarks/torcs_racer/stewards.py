"""The penalties that keep a racer on the road, and as careful among robots as it became among ghosts."""

import gymnasium as gym
import numpy as np

from paceline.envs.torcs.engine.backend import KMH
from paceline.envs.torcs.engine.traffic import LANE_METRES, LANES_SIZE

CRASH_COST = 35.0  # Without this, leaving the road would be cheaper than hitting a car.
EDGE_COST, EDGE_SECONDS, HALF_WIDTH = 5.0, 0.4, 6.0
CONTACT_COST, RUSHING_COST = 8.0, 0.5
OWN_LANE = LANE_METRES.index(0) - LANES_SIZE
TOO_FAST_TO_STOP = 1.5  # `lanes` reads more than this when the car needs more than its spare braking.


def road_cost(observations: np.ndarray, crashed: np.ndarray | bool) -> np.ndarray:
    """Returns the cost of a crash, and of heading for the edge. It takes one observation or a batch."""
    angle, track_pos, forward, sideways = observations.T[:4]
    drift = (30 * sideways - 200 * forward * angle) / KMH
    foreseen = abs(track_pos + drift * EDGE_SECONDS / HALF_WIDTH)
    return CRASH_COST * crashed + EDGE_COST * np.clip(foreseen - 0.95, 0, 0.5)


class Stewards(gym.Wrapper):
    """Charges for crashes, contacts and rushing at a car, in an environment that observes `lanes` last."""

    def reset(self, *, seed=None, options=None):
        self._contacts = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward -= road_cost(observation, terminated) + CONTACT_COST * (info["contacts"] - self._contacts)
        reward -= RUSHING_COST * max(0.0, observation[OWN_LANE] - TOO_FAST_TO_STOP)
        self._contacts = info["contacts"]
        return observation, float(reward), terminated, truncated, info
