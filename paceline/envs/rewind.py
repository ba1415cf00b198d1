"""Saving an episode in progress without pickling the environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import State

MAX_ACTIONS = 100_000


class Rewindable(gym.Wrapper):
    """Keeps the random state at the episode's start and the actions since, and can play them again.

    That restores any environment whose episodes depend only on `np_random` and the actions.
    """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._start = {"seed": seed, "rng": self.np_random.bit_generator.state}
        self._actions: list[Any] = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if len(self._actions) < MAX_ACTIONS:
            self._actions.append(action)
        return self.env.step(action)

    def state(self) -> State:
        return {**self._start, "actions": np.array(self._actions)}

    def replay(self, state: State) -> Any:
        """The observation reached. The caller checks it: not every environment repeats itself."""
        self.np_random.bit_generator.state = state["rng"]
        observation, _ = self.reset(seed=state["seed"])
        for action in state["actions"]:
            observation, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                break
        return observation
