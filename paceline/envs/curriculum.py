"""Moves attributes of the training environments as a run goes on."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import gymnasium as gym

from paceline.core.errors import UsageError
from paceline.core.schedules import Scheduled, value_at
from paceline.envs.layers import attributes_of, layers_of


@dataclass
class Curriculum:
    """The schedules of `env.curriculum`, with the run's step count as this process last heard it."""

    schedules: dict[str, Scheduled]
    env_steps: int = 0

    def wrap(self, env: gym.Env) -> gym.Env:
        return FollowCurriculum(env, self) if self.schedules else env


class FollowCurriculum(gym.Wrapper):
    """Sets the attributes before each reset, on whichever wrapper or environment has them."""

    def __init__(self, env: gym.Env, curriculum: Curriculum) -> None:
        super().__init__(env)
        self._curriculum = curriculum
        self.began_at = curriculum.env_steps
        """The run's step count when the present episode began."""
        self._whole = {
            name: self._is_whole(name, schedule) for name, schedule in curriculum.schedules.items()
        }

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.began_at = self._curriculum.env_steps
        for name, schedule in self._curriculum.schedules.items():
            value = value_at(schedule, self.began_at)
            try:
                self.env.set_wrapper_attr(name, round(value) if self._whole[name] else value)
            except AttributeError:
                raise UsageError(
                    f"env.curriculum cannot set '{name}', which is read-only. Give the property a setter."
                ) from None
        return self.env.reset(**arguments)

    def _is_whole(self, name: str, schedule: Scheduled) -> bool:
        """An attribute stays an integer if it is one, and the schedule's values are written as integers."""
        if not self.env.has_wrapper_attr(name):
            holders = [one for layer in layers_of(self.env) for one in (layer, *type(layer).__mro__)]
            held = [item for holder in holders for item in attributes_of(holder).items()]
            numbers = dict.fromkeys(key for key, value in held if isinstance(value, int | float))
            known = ", ".join(key for key in numbers if not key.startswith("_")) or "none"
            raise UsageError(
                f"env.curriculum names '{name}', which the environment does not have. Set it in the "
                f"environment's __init__, or choose one of its numbers: {known}."
            )
        if not isinstance(self.env.get_wrapper_attr(name), Integral):
            return False
        return (
            all(isinstance(v, int) for _, v in schedule) if isinstance(schedule, list) else schedule % 1 == 0
        )
