"""Tells the kinds of batched simulator apart, and gives each its adapter."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from paceline.core.errors import UsageError
from paceline.envs.batched.gym_style import GymStyle
from paceline.envs.batched.pure_functions import PureFunctions
from paceline.envs.batched.rsl_rl import RslRlStyle
from paceline.envs.batched.simulator import Simulator
from paceline.envs.batched.stateful import attribute
from paceline.envs.nested_spaces import leaves

BASES = {("gymnasium", "VectorEnv"), ("rsl_rl", "VecEnv"), ("mujoco_playground", "MjxEnv"), ("brax", "Env")}
"""The base classes of batched simulators, each with its package."""


class NotBatched(UsageError):
    """What was built is no batched simulator."""


def is_simulator_class(code: object) -> bool:
    bases = code.__mro__ if isinstance(code, type) else ()
    return any((base.__module__.partition(".")[0], base.__name__) in BASES for base in bases)


def is_gym_style(env: object) -> bool:
    """Returns whether this is a Gymnasium vector, or an environment whose every array is a batch."""
    if isinstance(env, gym.vector.VectorEnv):
        return True
    if (count := attribute(env, "num_envs")) is None or attribute(env, "single_action_space") is None:
        return False
    if count != 1 or not isinstance(env, gym.Env) or attribute(env, "is_vector_env"):
        return True
    # A wrapper may present a batch of one as an ordinary environment, as ManiSkill's CPUGymWrapper does.
    shapes = [space.shape or () for _, space in leaves(env.observation_space)]
    return all(len(shape) > 0 and shape[0] == 1 for shape in shapes) and max(map(len, shapes), default=0) > 1


def adapt(build: Callable[[], Any], count: int) -> Simulator:
    """Builds a simulator and adapts it. Only pure functions, which are one copy, need to be told `count`."""
    env = build()
    if isinstance(env, Simulator):
        return env
    is_gymnasiums = isinstance(env, gym.Env | gym.vector.VectorEnv)
    try:
        if hasattr(env, "get_observations") and hasattr(env, "num_actions") and not is_gymnasiums:
            return RslRlStyle(env, build)
        if is_gym_style(env):
            return GymStyle(env)
        if hasattr(env, "action_size") and hasattr(env, "step") and not is_gymnasiums:
            return PureFunctions(env, count)
        raise NotBatched(
            f"{type(env).__name__} is not a gymnasium.Env, nor a batched simulator of a kind that "
            "docs/batched.md lists. Derive its class from gymnasium.Env or gymnasium.vector.VectorEnv."
        )
    except UsageError:
        getattr(env, "close", lambda: None)()
        raise
