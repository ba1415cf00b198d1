"""Adapts rsl_rl's `VecEnv`, which has no spaces, one flag for both endings, and often no `reset`."""

import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError
from paceline.envs.batched.places import Place
from paceline.envs.batched.simulator import BatchedStep, space_of
from paceline.envs.batched.stateful import StatefulSimulator
from paceline.envs.outcomes import as_dict


class RslRlStyle(StatefulSimulator):
    """Builds the simulator again with `build` for each reset, unless it has a `reset` of its own."""

    def __init__(self, env: Any, build: Callable[[], Any]) -> None:
        self._build, bound = build, getattr(env, "clip_actions", None) or np.inf
        first = _observations(env)
        super().__init__(env, space_of(first), gym.spaces.Box(-bound, bound, (int(env.num_actions),)))
        self.place = Place.of(self._check_first(first))

    def reset(self, seed: int, stagger: bool = False) -> Any:
        importlib.import_module("torch").manual_seed(seed)  # These simulators draw from the global generator.
        if not hasattr(self.env, "reset"):
            self._rebuild()
        else:
            if callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            self.env.reset()
        return self._begin(_observations(self.env), seed, stagger)

    def step(self, actions: Any) -> BatchedStep:
        outcome = self.env.step(self._own_actions(actions))
        if not (isinstance(outcome, tuple | list) and len(outcome) == 4):
            raise UsageError("A VecEnv's step should return (observations, rewards, dones, extras).")
        observation, reward, ended, info = outcome
        info, ended = as_dict(info), self._column(ended, "dones")
        time_outs = info.pop("time_outs", None)
        terminated = ended if time_outs is None else ended & ~self._column(time_outs, "time_outs")
        reward = self._column(reward, "rewards", is_flag=False)
        return self._after_same_step_reset(observation, reward, terminated, ended, info)

    def _rebuild(self) -> None:
        self.close()
        try:
            self.env = self._build()
        except RuntimeError as error:
            raise UsageError(
                f"{type(self.env).__name__} has no reset, and cannot be built again ({error}). "
                "Give it a reset() that begins an episode in every copy."
            ) from error


def _observations(env: Any) -> Any:
    if isinstance(observations := env.get_observations(), tuple):
        raise UsageError(
            "get_observations() returns a tuple, as before rsl_rl 3. Return the groups alone, as step does."
        )
    return observations
