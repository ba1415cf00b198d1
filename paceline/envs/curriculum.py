"""Sets attributes of the training environments between episodes: by a schedule, or at random."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import State
from paceline.core.errors import UsageError
from paceline.core.schedules import Scheduled, value_at
from paceline.core.seeding import derive_seed
from paceline.envs.config import EnvConfig, Ranges
from paceline.envs.layers import attributes_of, layers_of


@dataclass
class Curriculum:
    """`env.curriculum` and `env.randomize`, with the run's step count as this process last heard it."""

    schedules: dict[str, Scheduled]
    ranges: Ranges
    env_steps: int = 0

    @classmethod
    def of(cls, env: EnvConfig) -> "Curriculum":
        for name, (low, high) in env.randomize.items():
            if name in env.curriculum:
                raise UsageError(f"env.curriculum and env.randomize both set '{name}'. Leave it out of one.")
            if low > high:
                raise UsageError(
                    f"env.randomize.{name} runs from {low} down to {high}. Give [{high}, {low}]."
                )
        return cls(env.curriculum, env.randomize)

    def wrap(self, env: gym.Env) -> gym.Env:
        return FollowCurriculum(env, self) if self.schedules or self.ranges else env


class FollowCurriculum(gym.Wrapper):
    """Sets the attributes before each reset, on whichever wrapper or environment has them.

    The draws have a stream of their own, which a seeded reset begins, so the environment's stays as it was.
    """

    def __init__(self, env: gym.Env, curriculum: Curriculum) -> None:
        super().__init__(env)
        self._curriculum = curriculum
        self.beginning: State = {"began_at": curriculum.env_steps, "draws": 0}
        """The run's step count when the present episode began, and the seed of its draws."""
        self._repeated: State = {}
        given = curriculum.schedules | curriculum.ranges
        self._whole = {name: self._is_whole(name, values) for name, values in given.items()}

    def begin_again(self, saved: State) -> None:
        """Gives the next episode the attributes of an earlier one. `saved` includes its `beginning`."""
        self._repeated = {key: saved[key] for key in self.beginning if key in saved}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        curriculum, draws = self._curriculum, self.beginning["draws"] if seed is None else seed
        fresh = {"began_at": curriculum.env_steps, "draws": derive_seed(draws, "randomize")}
        self.beginning, self._repeated = fresh | self._repeated, {}
        for name, schedule in curriculum.schedules.items():
            value = value_at(schedule, self.beginning["began_at"])
            self._set(name, round(value) if self._whole[name] else value)
        rng = np.random.default_rng(self.beginning["draws"])
        for name, (low, high) in curriculum.ranges.items():
            self._set(
                name,
                int(rng.integers(int(low), int(high) + 1)) if self._whole[name] else rng.uniform(low, high),
            )
        return self.env.reset(seed=seed, options=options)

    def _set(self, name: str, value: float) -> None:
        try:
            self.env.set_wrapper_attr(name, value)
        except AttributeError:
            raise UsageError(
                f"{self._key(name)} cannot set '{name}', which is read-only. Give the property a setter."
            ) from None

    def _key(self, name: str) -> str:
        return "env.randomize" if name in self._curriculum.ranges else "env.curriculum"

    def _is_whole(self, name: str, given: Any) -> bool:
        """An attribute stays an integer if it is one, and the given values are written as integers."""
        if not self.env.has_wrapper_attr(name):
            holders = [one for layer in layers_of(self.env) for one in (layer, *type(layer).__mro__)]
            held = [item for holder in holders for item in attributes_of(holder).items()]
            numbers = dict.fromkeys(key for key, value in held if isinstance(value, int | float))
            known = ", ".join(key for key in numbers if not key.startswith("_")) or "none"
            raise UsageError(
                f"{self._key(name)} names '{name}', which the environment does not have. Set it in the "
                f"environment's __init__, or choose one of its numbers: {known}."
            )
        if not isinstance(self.env.get_wrapper_attr(name), Integral):
            return False
        if not isinstance(given, list):
            return given % 1 == 0
        values = given if name in self._curriculum.ranges else [value for _, value in given]
        return all(isinstance(value, int) for value in values)
