"""Gymnasium wrappers that can be named in `env.wrappers` or `env.training_wrappers`."""

from typing import Any, SupportsFloat

import gymnasium as gym

from paceline.core.errors import UsageError
from paceline.envs.masks import MASK_KEY, MASK_METHOD, flat_mask, space_with_mask, with_mask


class ActionMask(gym.Wrapper):
    """Moves a mask from `info["action_mask"]` or from an `action_masks()` method into the observation."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = space_with_mask(env.observation_space, env.action_space)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        if not (MASK_KEY in info or self.env.has_wrapper_attr(MASK_METHOD)):
            raise UsageError(
                f"ActionMask found neither info['{MASK_KEY}'] nor an action_masks() method. "
                "Give the environment one, or take ActionMask out of env.wrappers."
            )
        return self._with_mask(observation, info), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_mask(observation, info), reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        asks = MASK_KEY not in info and self.env.has_wrapper_attr(MASK_METHOD)
        mask = self.env.get_wrapper_attr(MASK_METHOD)() if asks else info.get(MASK_KEY)
        if not isinstance(
            self.env.observation_space, gym.spaces.Dict
        ):  # A Sequence's value may be a dict too.
            observation = {"observation": observation}
        return with_mask(observation, flat_mask(self.action_space, mask))


class AddedMask(ActionMask):
    """The `ActionMask` that Paceline adds by itself. A user's controller is not shown its change."""


def own_observation(env: gym.Env, observation: Any) -> Any:
    """Returns the observation without the mask that Paceline has added to it, if it added one."""
    while isinstance(env, gym.Wrapper) and not isinstance(env, AddedMask):
        env = env.env
    if not isinstance(env, AddedMask):
        return observation
    own = {key: value for key, value in observation.items() if key != MASK_KEY}
    return own if isinstance(env.env.observation_space, gym.spaces.Dict) else own["observation"]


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
