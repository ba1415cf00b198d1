"""A wrapper that saves an episode in progress without pickling the environment."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.data import State

MAX_ACTIONS = 100_000


class Rewindable(gym.Wrapper):
    """Keeps the random state at the episode's start and the actions since, and can play them again.

    Replaying restores any environment whose episodes depend only on `np_random` and the actions.
    """

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._start = {"seed": seed, "rng": _random_state(self.np_random)}
        self._actions: list[Any] = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if len(self._actions) < MAX_ACTIONS:
            self._actions.append(action)
        return self.env.step(action)

    def state(self) -> State:
        actions = self._actions
        if self._is_nested:
            actions = [spaces.flatten(self.action_space, action) for action in actions]
        return {**self._start, "actions": np.array(actions)}

    def replay(self, state: State) -> Any:
        """Plays a saved episode again and returns the observation that it reaches.

        The caller should check that observation, because not every environment is deterministic.
        """
        _set_random_state(self.np_random, state["rng"])
        observation, _ = self.reset(seed=state["seed"])
        for saved in state["actions"]:
            action = spaces.unflatten(self.action_space, saved) if self._is_nested else saved
            observation, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                break
        return observation

    @property
    def _is_nested(self) -> bool:
        return isinstance(self.action_space, spaces.Dict | spaces.Tuple)


def _random_state(source: object) -> State | None:
    """Returns the state of a NumPy `Generator` or of the old gym's `RandomState`, and otherwise None."""
    if isinstance(source, np.random.RandomState):
        return dict(source.get_state(legacy=False))
    return dict(source.bit_generator.state) if isinstance(source, np.random.Generator) else None


def _set_random_state(source: object, state: State | None) -> None:
    present = _random_state(source)
    if not (present and state and present["bit_generator"] == state["bit_generator"]):
        return  # The first seeded reset replaced the generator, and will do so again.
    if isinstance(source, np.random.RandomState):
        source.set_state(state)
    elif isinstance(source, np.random.Generator):
        source.bit_generator.state = state
