"""Tasks that hide part of their state. Importing this registers them."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation


def without_velocity(task: str, seen: list[int], **kwargs: Any) -> gym.Env:
    env = gym.make(task, **kwargs).unwrapped
    space = gym.spaces.Box(env.observation_space.low[seen], env.observation_space.high[seen])
    return TransformObservation(env, lambda observation: np.take(observation, seen), space)


for name, task, seen in (
    ("CartPoleNoVelocity-v1", "CartPole-v1", [0, 2]),
    ("PendulumNoVelocity-v1", "Pendulum-v1", [0, 1]),
):
    gym.register(
        name,
        without_velocity,
        max_episode_steps=gym.spec(task).max_episode_steps,
        kwargs={"task": task, "seen": seen},
    )
