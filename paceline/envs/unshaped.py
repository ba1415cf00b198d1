"""Keeps the reward from before `env.training_wrappers`, which is the one that a deployed policy is given."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from paceline.envs.layers import layers_of
from paceline.envs.outcomes import five_parts, plain_reward


class _Meter(gym.Wrapper):
    """Sums rewards, since a wrapper outside it may take several steps for one."""

    paid = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = five_parts(self.env.step(action))
        self.paid += plain_reward(outcome[1])
        return outcome


class Shaped(gym.Wrapper):
    """Applies wrappers, and remembers what the environment inside them paid for the last step."""

    unshaped_reward = 0.0

    def __init__(self, env: gym.Env, wrappers: Sequence[Callable[[gym.Env], gym.Env]]) -> None:
        self._meter = env = _Meter(env)
        for wrap in wrappers:
            env = wrap(env)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._meter.paid = 0.0
        outcome = self.env.step(action)
        self.unshaped_reward = self._meter.paid
        return outcome


def shaping_of(env: gym.Env) -> Shaped | None:
    """Returns the `Shaped` among the environment's wrappers, if it has one."""
    return next((layer for layer in layers_of(env) if isinstance(layer, Shaped)), None)
