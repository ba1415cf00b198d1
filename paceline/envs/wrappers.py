"""Gymnasium wrappers that can be named in `env.wrappers` or `env.training_wrappers`."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.envs.spaces import MASK_KEY


class ActionMask(gym.Wrapper):
    """Moves a mask from `info["action_mask"]` or from an `action_masks()` method into the observation."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = env.observation_space
        self._is_dict = isinstance(space, spaces.Dict)
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        mask = spaces.MultiBinary(spaces.flatdim(env.action_space))
        self.observation_space = spaces.Dict({**parts, MASK_KEY: mask})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_mask(observation, info), reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if MASK_KEY in info:
            mask = info[MASK_KEY]
        elif self.env.has_wrapper_attr("action_masks"):
            mask = self.env.get_wrapper_attr("action_masks")()
        else:
            raise UsageError(
                f"ActionMask found neither info['{MASK_KEY}'] nor an action_masks() method. "
                "Give the environment one, or take ActionMask out of env.wrappers."
            )
        parts = observation if self._is_dict else {"observation": observation}
        return {**parts, MASK_KEY: np.hstack(mask).astype(np.int8)}


class LifeEndsEpisode(gym.Wrapper):
    """Ends an Atari episode at each lost life, as the DQN papers do. `reset` then continues the same game."""

    _unfinished_game: tuple[Any, dict[str, Any]] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        unfinished_game, self._unfinished_game = self._unfinished_game, None
        observation, info = unfinished_game if unfinished_game and seed is None else self.env.reset(seed=seed)
        if "lives" not in info:
            raise UsageError("LifeEndsEpisode needs info['lives'], as an Atari game gives it. Leave it out.")
        self._lives = info["lives"]
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        lost, self._lives = 0 < info["lives"] < self._lives, info["lives"]
        self._unfinished_game = (observation, info) if lost and not (terminated or truncated) else None
        return observation, reward, terminated or lost, truncated, info
