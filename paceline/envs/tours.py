"""A wrapper that makes EnvPool's travelling salesman a set of cities, from which `algo.picks` can choose."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.envs.masks import MASK_KEY

CENTRE = 0.5 + 0.5j


class CitiesAhead(gym.ObservationWrapper):
    """Shows the cities that are left as the salesman sees them, facing the city where his tour must end.

    `TSP-v1` gives his place as an index, which means nothing to a network that ignores the cities' order.
    Each row of `cities` says how far a city is ahead, aside, from him and from home. A visited one has zeros.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        observed = env.observation_space
        if not (isinstance(observed, spaces.Dict) and {"coordinates", "trajectory"} <= observed.keys()):
            raise ValueError("it needs the observations of EnvPool/TSP-v1")
        cities = spaces.Box(-2, 2, (spaces.flatdim(observed[MASK_KEY]), 4))
        self.observation_space = spaces.Dict(
            {"cities": cities, "home": spaces.Box(0, 2, (1,)), MASK_KEY: observed[MASK_KEY]}
        )

    def observation(self, observation: dict[str, Any]) -> dict[str, np.ndarray]:
        cities, left = observation["coordinates"].view(np.complex64)[:, 0], observation[MASK_KEY]
        now, first = observation["position"], observation["trajectory"][0]
        here, home = (complex(cities[now]), complex(cities[first])) if now >= 0 else (CENTRE, CENTRE)
        distance = abs(home - here)
        seen = (cities - here) * (distance / (home - here) if distance else 1)
        side = 1 if seen.imag @ left >= 0 else -1  # A map and its mirror image have the same best tour.
        rows = np.array([seen.real, side * seen.imag, abs(seen), abs(cities - home)]) * left
        return {"cities": rows.T, "home": np.array([distance], np.float32), MASK_KEY: left}
